"""The CASS poster's tables for faces and digits."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.reproduce import published
from benchmarks.reproduce.cells import Cells, Labelled, Settings, varied
from benchmarks.reproduce.forms import eigenfaces
from benchmarks.reproduce.tables import Row, beside, code, grid

SUBJECTS, DIGITS_EACH = (5, 8, 10), 50
PLAIN = {"cut": "spectral", "degree_regularisation": 0}
UNIT = {"form": "unit"}
#: A looser test than the default saves about half of the time.
CASS = {"method": "cass", "tolerance": 0.02}
BASELINES = {
    "kNN": varied({"method": "tsc", "noise": "none"} | PLAIN, "neighbours", (4, 8, 16)),
    "SSC": varied({"reference": "ssc"} | UNIT, "alpha", (5, 20, 200)),
    "LRR": varied({"reference": "lrr", "angular": False} | UNIT, "lam", (0.1, 0.3, 1)),
    "LSR": varied({"reference": "lsr"} | UNIT, "lam", (0.004, 0.04, 0.4, 4)),
}
FACE_GRIDS = BASELINES | {
    "CASS, 1 step": [{"reference": "cass", "lam": 1e-4, "steps": 1} | UNIT],
    "CASS, 3 steps": [{"reference": "cass", "lam": 1e-4, "steps": 3} | UNIT],
    "CASS, solved": [CASS | {"lam": 1e-4} | PLAIN],
    "CASS, solved, our cut": [CASS | {"lam": 1e-4}],
}
#: These get the 32x32 images themselves, and no grid.
ON_IMAGES: dict[str, Settings] = {
    "CASS, i.p.i.d. noise": {"method": "cass", "noise": "ipid"},
    "our defaults": {},
}
DIGIT_GRIDS = BASELINES | {
    "CASS, solved": [CASS | {"lam": 0.3} | PLAIN],
    "CASS, 32 atoms": varied(CASS | PLAIN | {"neighbours": 32}, "lam", (0.03, 0.1, 0.3)),
    "CASS, ours": [{"method": "cass"}],
}


def _best(cells: Cells, inputs: Mapping[str, Callable[[], Labelled]], candidates: list[Settings]) -> Row:
    """For each input, the best accuracy of any candidate."""
    found = np.array(
        [[cells.accuracy(*named, settings) for settings in candidates] for named in inputs.items()]
    )
    return Row(found.max(axis=1), [grid(candidates, (candidates[best] for best in found.argmax(axis=1)))])


def _projected_faces(cells: Cells, subjects: int) -> Labelled:
    images, labels = cells.data.yale(subjects, "32x32")
    return eigenfaces(images.astype(np.float64), 6 * subjects), labels


def cass_faces(cells: Cells, _: Path) -> dict[str, str]:
    projected = {
        f"Yale B 6K, {count} subjects": partial(_projected_faces, cells, count) for count in SUBJECTS
    }
    images = {
        f"Yale B 32x32, {count} subjects": partial(cells.data.yale, count, "32x32") for count in SUBJECTS
    }
    ours = {name: _best(cells, projected, candidates) for name, candidates in FACE_GRIDS.items()}
    for name, settings in ON_IMAGES.items():
        ours[name] = Row([cells.accuracy(*named, settings) for named in images.items()], [code(settings)])
    return {"cass_faces": beside([f"{count} subjects" for count in SUBJECTS], published.CASS_FACES, ours)}


def _digits(cells: Cells) -> Labelled:
    images, labels = cells.data.images("mnist")
    first = np.concatenate([np.flatnonzero(labels == digit)[:DIGITS_EACH] for digit in range(10)])
    return images[first], labels[first]


def cass_digits(cells: Cells, _: Path) -> dict[str, str]:
    name, load = f"MNIST, {DIGITS_EACH} of each digit", partial(_digits, cells)
    ours = {method: _best(cells, {name: load}, candidates) for method, candidates in DIGIT_GRIDS.items()}
    ours["our defaults"] = Row([cells.accuracy(name, load, {})], [code({})])
    return {"cass_digits": beside(["accuracy"], published.CASS_DIGITS, ours)}
