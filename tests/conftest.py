import os
import sys
from pathlib import Path

# After a plain `pip install .`, the unbuilt checkout would hide the installed package.
ROOT = Path(__file__).parent.parent
if not any(path.suffix in (".so", ".pyd") for path in ROOT.glob("holler/*")):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT.resolve()]
    os.environ["PYTHONSAFEPATH"] = "1"  # the same, for the processes that tests start
