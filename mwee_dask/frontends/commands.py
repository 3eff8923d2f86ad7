"""The commands that a verdict suggests, ready to be pasted into a shell."""

import shlex
from pathlib import Path
from typing import Any

from mwee_dask.errors import redacted
from mwee_dask.frontends.job_file import located
from mwee_dask.frontends.options import SUBMIT
from mwee_dask.job.verdict import Wording

#: Options that were about one call, not about the job.
_PASSING = ("force", "json", "no_progress", "dry_run", "each")


class Commands(Wording):
    """Variations of the command that had these ``values``. They work in any folder."""

    known = "--known"

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = located(values, Path.cwd())

    def with_clusters(self, clusters: int | str) -> str:
        return _command("submit", self._values["input"], *self._options(clusters=clusters))

    def at_levels(self, levels: list[int]) -> str:
        listed = ",".join(map(str, levels))
        return _command("export", self._values["out"], "--levels", listed, "--out", "levels.csv")

    def rejecting(self) -> str:
        return _command("predict", self._values["run"], self._values["input"], *self._options(), "--reject")

    def _options(self, **changes: Any) -> list[str]:
        values, words = self._values | changes, []
        for declared in SUBMIT:
            value = None if declared.name in _PASSING else values.get(declared.name)
            if isinstance(value, bool):
                words += declared.flags[:1] if value else declared.flags[1:]
            elif value is not None:
                for part in value if isinstance(value, tuple) else [value]:
                    words += [declared.flags[0], str(part)]
        return words


def _command(*words: str) -> str:
    return shlex.join(["mwee-dask", *map(redacted, words)])
