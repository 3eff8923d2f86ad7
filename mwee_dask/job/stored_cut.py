"""A cut as the arrays of one working file, ``cuts/NAME``."""

import hashlib
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from mwee_dask.maths.cut.assignment import Cut, Guide, Labelled
from mwee_dask.maths.cut.subspaces import Subspaces
from mwee_dask.maths.cut.views.base import Projection, Scaling
from mwee_dask.storage.records import Folder

Part = TypeVar("Part")
_PLAIN = ("settled", "trust", "parents", "roots", "offset", "refitted")


def store_cut(folder: Folder, cut: Cut) -> str:
    """Returns the name that `load_cut` takes. An earlier cut stays until its result is replaced."""
    parts: dict[str, Any] = {"": cut.atoms, "subspace_": cut.subspaces}
    arrays = {key: getattr(cut, key) for key in _PLAIN}
    if guide := cut.guide:
        parts |= {"guide_": guide.labelled, "projection_": guide.projection, "scaling_": guide.scaling}
        arrays["guide_points"] = guide.points
    arrays |= {
        prefix + key: value for prefix, part in parts.items() if part for key, value in vars(part).items()
    }
    name = hashlib.sha256(b"".join(np.asarray(value).tobytes() for value in arrays.values())).hexdigest()[:12]
    folder.put(f"cuts/{name}", **arrays)
    return name


def load_cut(folder: Folder, name: str) -> Cut:
    stored = {key: value if value.ndim else value.item() for key, value in folder.get(f"cuts/{name}").items()}
    if "support" not in stored:  # Release 0.1.0 kept no votes and no levels.
        labels = stored["labels"]
        roots = np.arange(labels.max() + 1)
        stored |= {"support": np.ones(len(labels)), "leaves": labels, "offset": 0.0}
        stored |= {"roots": roots, "parents": np.zeros_like(roots)}

    def part(kind: type[Part], prefix: str) -> Part:
        return kind(*(stored[prefix + field.name] for field in fields(kind)))  # type: ignore[arg-type]

    guide = None
    if "guide_points" in stored:
        scaling = part(Scaling, "scaling_") if "scaling_gains" in stored else None
        guide = Guide(
            scaling, part(Projection, "projection_"), stored["guide_points"], part(Labelled, "guide_")
        )
    plain: dict[str, Any] = {key: stored[key] for key in _PLAIN}
    return Cut(part(Labelled, ""), subspaces=part(Subspaces, "subspace_"), guide=guide, **plain)
