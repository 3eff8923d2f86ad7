"""How long ``--help`` and ``status`` take, beside ``import zarr``: python -m benchmarks.startup [RUN]"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 9
COMMAND = str(Path(sys.executable).with_name("mwee-dask"))


def seconds(*words: str) -> float:
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(run: str) -> None:
    commands = {
        "import zarr": (sys.executable, "-c", "import zarr"),
        "--help": (COMMAND, "--help"),
        "submit --help": (COMMAND, "submit", "--help"),
        "status": (COMMAND, "status", run),
    }
    # In turns, so that a busy moment slows all alike.
    rounds = [[seconds(*words) for words in commands.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(commands, medians, strict=True):
        print(f"{name:<15}{median:6.3f} s{median / medians[0]:6.2f} x")


def main() -> None:
    if len(sys.argv) > 1:
        return measure(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        data, run = f"{folder}/data.zarr", f"{folder}/run.zarr"
        seconds(COMMAND, "generate", data, "--shape", "64")
        seconds(COMMAND, "submit", data, "--array", "samples", "--clusters", "5", "--out", run)
        return measure(run)


if __name__ == "__main__":
    main()
