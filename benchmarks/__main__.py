"""Run the benchmarks, each beside its peer and its target."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
TOPICS = sorted(path.stem for path in FOLDER.glob("[!_]*.py") if path.stem != "harness")
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    text = f"any of: {', '.join(TOPICS)}. Some take TOPIC:WORD,WORD, to run only those rows"
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=text)
    topics = [asked.partition(":")[::2] for asked in parser.parse_args().topics or TOPICS]
    if unknown := [topic for topic, _ in topics if topic not in TOPICS]:
        parser.error(f"no topic {unknown[0]!r}: choose from {', '.join(TOPICS)}")

    failed = []
    for topic, words in topics:  # a process each, so that none inherits another's heap or threads
        print(f"\n== {topic}", flush=True)
        rows = words.split(",") if words else ""
        command = [sys.executable, "-c", f"from benchmarks.{topic} import main; main({rows})"]
        if subprocess.run(command, cwd=FOLDER.parent, env=os.environ | ONE_THREAD).returncode:
            failed.append(topic)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
