"""What labels a scene's pixels, as further arrays in the file of a cut."""

import hashlib
from dataclasses import fields
from typing import Any, NamedTuple

from mwee_dask.maths.scenes.regions import Regions
from mwee_dask.maths.scenes.views import Views
from mwee_dask.storage.records import Folder


class Scene(NamedTuple):
    views: Views
    regions: Regions | None = None


def store_scene(folder: Folder, scene: Scene | None, cut: str = "") -> str:
    """Returns the name of a file in ``cuts`` that holds the scene, and the ``cut`` that is named."""
    if not scene:
        return cut
    arrays = folder.get(f"cuts/{cut}") if cut else {}
    arrays |= {f"scene_{key}": value for part in scene if part for key, value in vars(part).items()}
    name = hashlib.sha256(b"".join(value.tobytes() for value in arrays.values())).hexdigest()[:12]
    folder.put(f"cuts/{name}", **arrays)
    return name


def load_scene(folder: Folder, name: str) -> tuple[Any, Any]:
    """The `Views` and the `Regions`, or None for what the file lacks."""
    stored = folder.get(f"cuts/{name}")

    def part(kind: Any) -> Any:
        keys = [f"scene_{field.name}" for field in fields(kind)]
        return kind(*map(stored.get, keys)) if keys[0] in stored else None

    return part(Views), part(Regions)
