"""The names of the files that we write. Nothing else is ever removed from a run or from generated data."""

import re
from dataclasses import dataclass, replace

from mwee_dask.storage.records import PARTIAL, Folder

_OPTIONAL = ("text", "leaves", "tree", "resemblance", "truth", "noise_map")
#: ``labels`` comes last: a run has finished once they are there.
MEMBERS = ("ids", "confidence", "outlier_score", "coefficients", *_OPTIONAL, "labels")
JOB_NAME = "[0-9a-f]{12}"

_ARRAY = r"(zarr\.json|c(/\d+)+)"
_RESULT = rf"zarr\.json|({'|'.join(MEMBERS)}|coefficients/(data|indices|indptr))/{_ARRAY}"
_ATTRIBUTES = r"work/(zarr\.json|attributes\.npz)"
_WORKING = (
    r"(choices|pilot|spikes|exemplars|dictionary)\.npz",
    r"(survey|pool|atoms|solve)/\d+\.(npz|f32)",
    r"index/(centres|cells|closeness|\w+/\d+)\.(npz|f32)",
    r"cuts/[0-9a-f]{12}\.npz",
    r"(match/)?checks/[0-9a-f]{32}",
    r"match/solve/\d+\.npz",
    rf"input/(finished|rows/zarr\.json|rows/\w+/{_ARRAY})",
    rf"result/[0-9a-f]{{32}}/({_RESULT}|{_ATTRIBUTES})",
)
RUN_FILES = re.compile(rf"{_RESULT}|{_ATTRIBUTES}|work/lock/\d+|work/{JOB_NAME}/({'|'.join(_WORKING)})")
GENERATED_FILES = re.compile(rf"zarr\.json|(samples|labels)/{_ARRAY}")


@dataclass(frozen=True)
class SharedFolder(Folder):
    """A folder in which users may keep files too. Ours have paths from ``root`` that match ``ours``."""

    root: str
    ours: re.Pattern[str]

    def __truediv__(self, name: str) -> "SharedFolder":
        return replace(self, location=f"{self.location}/{name}")

    def remove(self, name: str = "") -> None:
        """Remove our files at or below ``name``, and the folders that are then empty."""
        place = self / name if name else self
        place.remove_files([file for file in place.all_files() if self._is_ours(place.location + file)])

    def _is_ours(self, location: str) -> bool:
        name = location.removeprefix(f"{self.root}/")
        whole = PARTIAL.sub("", name)
        # Zarr puts a partial file's mark in place of the suffix.
        return bool(self.ours.fullmatch(whole) or (whole != name and self.ours.fullmatch(f"{whole}.json")))
