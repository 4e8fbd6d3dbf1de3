import os
import signal
import sys
from pathlib import Path

# After a plain `pip install .`, the unbuilt checkout would hide the installed package.
ROOT = Path(__file__).parent.parent
if not any(path.suffix in (".so", ".pyd") for path in ROOT.glob("holler/*")):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT.resolve()]
    os.environ["PYTHONSAFEPATH"] = "1"  # the same, for the processes that tests start

# A shell's background jobs ignore Ctrl-C, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests already fill every core, and idle BLAS threads would spin beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure():
    import gymnasium as gym

    if "CliffWalking-v1" not in gym.registry:  # Gymnasium 1.1 has the same task as v0
        gym.register("CliffWalking-v1", gym.spec("CliffWalking-v0").entry_point)
