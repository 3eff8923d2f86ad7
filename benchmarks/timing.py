"""What the speed benchmarks share: a timed command, and the matrix product that is their yardstick."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import numpy as np
import psutil


def best_of(count, function):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def product_seconds(rows, features, columns):
    """One float32 ``[rows, features] @ [features, columns]`` on all cores; many rows are timed on a part."""
    rng, timed = np.random.default_rng(0), min(rows, max(4096, 2**25 // features))
    a, b = rng.random((timed, features), np.float32), rng.random((features, columns), np.float32)
    out = np.empty((min(timed, 4096), columns), np.float32)
    parts = [a[start : start + 4096] for start in range(0, timed, 4096)]
    return best_of(3, lambda: [np.matmul(part, b, out=out[: len(part)]) for part in parts]) * rows / timed


def measured(*arguments):
    """Run a command. Returns its seconds, the peak of all its processes' memory together, and its output."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output)
        while True:
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.2):
                    raise subprocess.CalledProcessError(process.returncode, arguments)
                break
            with suppress(psutil.NoSuchProcess):
                peak = max(
                    peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
                )
        seconds = time.perf_counter() - start
        output.seek(0)
        return seconds, peak, output.read()


def submit(*arguments):
    """The summary of ``mwee-dask submit``, with the whole command's ``seconds`` and total ``memory``."""
    seconds, peak, output = measured("-m", "mwee_dask", "submit", *arguments, "--json", "--no-progress")
    return json.loads(output) | {"seconds": seconds, "memory": peak}


def describe(result):
    stages = ", ".join(
        f"{name} {seconds:.1f}" for name, seconds in result["timings"].items() if name != "total"
    )
    peaks = {name: f"{size / 1e6:.0f} MB" for name, size in result["peak_memory"].items()}
    accuracy = f"{result['scores']['accuracy']:.3%}, " if result["scores"] else ""
    memory = f"all processes {result['memory'] / 1e6:.0f} MB, {peaks}"
    return f"{accuracy}{result['seconds']:.1f} s ({stages}); {memory}"
