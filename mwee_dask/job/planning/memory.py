"""What a worker's memory allows. It decides batch sizes inside a task, and never the result."""

import sys
from dataclasses import dataclass
from pathlib import Path

from mwee_dask.errors import InputError

MB = 10**6
#: A worker with Python, NumPy, Numba, zarr and Dask loaded and nothing else.
BASE = 250 * MB
#: Dask pauses a worker at 80% of its limit.
_USABLE = 0.78
#: Freed memory that the allocator keeps.
_SLACK = 1.1
_TILE_BYTES = 5 * MB
_GRAM_BYTES = 600 * MB


@dataclass(frozen=True)
class Worker:
    """One process's memory limit, and the number of tasks that it runs at once."""

    memory: int
    threads: int


@dataclass(frozen=True)
class Needs:
    """A job's sizes in bytes."""

    atom: int
    atoms: int
    #: One row as it is read, and one sample while it is solved.
    raw_row: int
    sample: int
    block_rows: int
    #: What every solve takes besides: decoding, the penalty's scratch space, a block's result.
    fixed: int
    #: The atoms of one sample's working set.
    working_set: int
    #: The largest task before the solve.
    setup: int
    #: What each process keeps about the atoms besides their values.
    index: int
    #: The sketches that go with a held dictionary of wide atoms.
    sketches: int = 0
    #: The atoms' Gram matrix, if the penalty is quicker with one.
    gram: int = 0
    #: The keys of an index, which are read again for each block if they do not fit beside the atoms.
    keys: int = 0


@dataclass(frozen=True)
class Batching:
    read_rows: int
    batch: int
    #: How many atoms a task reads at a time, or None if the worker holds them all.
    fetch_limit: int | None
    #: The projected peak of the whole process.
    peak: int
    with_gram: bool
    with_keys: bool


def batching(needs: Needs, worker: Worker) -> Batching:
    """The largest useful batches that fit. Raises `InputError`, with the remedy, if none does."""
    shared, fixed = BASE + needs.index, needs.fixed + _TILE_BYTES
    least = max(needs.setup, fixed + 8 * (needs.sample + needs.raw_row) + 2 * needs.working_set * needs.atom)
    room = int(_USABLE * worker.memory) - shared
    if room < least * worker.threads:
        wanted = (shared + least * worker.threads) / _USABLE
        fewer = ", or run fewer threads in it" if worker.threads > 1 else ""
        raise InputError(
            f"a worker has {size(worker.memory)} for {worker.threads} thread{'s' * (worker.threads > 1)}, "
            f"and this job needs {size(wanted)}; raise --memory-limit to {size(wanted * 1.05)}{fewer}"
        )

    dictionary, fetch_limit, fetched = needs.atoms * needs.atom + needs.sketches, None, 0
    spare = min((0.85 if needs.keys else 0.7) * room, room - least * worker.threads)
    with_gram = 0 < needs.gram <= min(_GRAM_BYTES, spare - dictionary)
    with_keys = 0 < needs.keys <= spare - dictionary
    dictionary += needs.gram * with_gram + needs.keys * with_keys
    if dictionary <= spare:
        shared, room = shared + dictionary, room - dictionary
    else:
        fetch_limit = max(
            needs.working_set, min((room // worker.threads - fixed) // 8, 256 * MB) // needs.atom
        )
        fetched = 2 * fetch_limit * needs.atom
    room = room // worker.threads - fixed - fetched
    # Products with a held dictionary run at full speed on 640 rows. A streamed one is read
    # again for each batch, so there larger is better.
    useful = needs.block_rows if fetch_limit else max(640, 8 * MB // needs.sample)
    batch = max(1, min(needs.block_rows, useful, room // (needs.sample + needs.raw_row)))
    read_rows = min(needs.block_rows, max(batch, min(room - batch * needs.sample, 128 * MB) // needs.raw_row))
    task = fixed + fetched + batch * needs.sample + read_rows * needs.raw_row
    peak = _SLACK * (shared + worker.threads * max(task, needs.setup))
    return Batching(read_rows, batch, fetch_limit, int(peak), with_gram, with_keys)


def graph_bytes(samples: int) -> int:
    """The most that the driver holds to cut the graph of all samples."""
    return 400 * MB + 1200 * samples


def check_graph_fits(samples: int, memory: int) -> None:
    """Raise `InputError` unless a driver with this memory can cut the graph of so many samples."""
    if (wanted := graph_bytes(samples)) > memory:
        raise InputError(
            f"the graph of {samples:,} samples takes {size(wanted)} on the machine that submits the job, "
            f"which has {size(memory)}"
        )


def peak_memory() -> int:
    """The most that this process has held so far."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # Its getrusage also counts what the parent held before this process started.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def size(count: float) -> str:
    """Bytes as ``--memory-limit`` takes them."""
    return (
        f"{count / 1e9:.2f}GB"
        if count >= 1e9
        else f"{count / MB:.0f}MB"
        if count >= MB
        else f"{count / 1e3:.0f}kB"
    )
