"""Features that have names, put in the order of other features."""

from collections.abc import Sequence

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import count, some
from mwee_dask.storage.readers.stored import MB
from mwee_dask.storage.source import Samples

_READ_BYTES = 16 * MB


def positions(wanted: Sequence[str] | None, names: Sequence[str] | None, owner: str) -> list[int] | None:
    """Where ``owner``'s features, ``wanted``, are among ``names``; None if they go by position."""
    if wanted is None or names is None or list(wanted) == list(names):
        return None
    place = {name: position for position, name in enumerate(names)}
    if missing := [name for name in wanted if name not in place]:
        if len(wanted) == len(names) and _go_by_position(wanted, names):
            return None
        raise InputError(f"it lacks {count(len(missing), 'feature')} of {owner}: {some(missing)}")
    chosen = set(wanted)
    if len(chosen) < len(wanted) or sum(name in chosen for name in names) > len(chosen):
        raise InputError(f"its features differ from those of {owner}, and their names repeat")
    return [place[name] for name in wanted]


def is_counter(values: Sequence[object]) -> bool:
    """Whether these only count from 0 or 1, as the names that libraries make up do."""
    first = int(str(values[0]) == "1")
    return all(str(value) == str(number) for number, value in enumerate(values, first))


def _go_by_position(wanted: Sequence[str], names: Sequence[str]) -> bool:
    """One side has no real names, or both are the same bands with wavelengths calibrated anew."""
    counters = is_counter(wanted) + is_counter(names)
    if counters:
        numbered = all(name.isdigit() for name in (*wanted, *names))
        return counters == 2 or not (numbered and set(wanted) & set(names))
    try:
        had, has = np.array(wanted, float), np.array(names, float)
    except ValueError:
        return False
    return len(had) > 1 and bool(np.abs(had - has).max() < np.median(np.abs(np.diff(had))) / 2)


class PickedSamples(Samples):
    """Some of the ``width`` features of other samples. Those left out never take much memory."""

    def __init__(self, samples: Samples, picks: np.ndarray, width: int) -> None:
        self.samples, self.picks = samples, picks
        self.chunk_rows, self.in_memory = samples.chunk_rows, samples.in_memory
        self.step = max(1, _READ_BYTES // (8 * width * self.chunk_rows)) * self.chunk_rows
        self.decode_bytes = samples.decode_bytes + 8 * width * self.step

    def read(self, start: int, stop: int) -> np.ndarray:
        parts = []
        while True:
            end = min(stop, (start // self.step + 1) * self.step)
            parts.append(self.samples.read(start, end).take(self.picks, axis=1))
            if end == stop or len(parts[-1]) < end - start:
                return np.concatenate(parts)
            start = end
