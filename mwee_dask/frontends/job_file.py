"""Job files: the options of ``submit`` in TOML."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import click

from mwee_dask.errors import InputError
from mwee_dask.frontends.options import SUBMIT

#: How the names of the options begin, for a cluster that is running and for one that submit starts.
_RUNNING, _STARTED = ("scheduler", "tls_"), ("workers", "threads", "memory_limit", "slurm")


def read_job_file(location: str | Path, submit: click.Command, generate: click.Command) -> dict[str, Any]:
    """The options in the file, checked as on the command line. ``generate`` holds that table's, if any."""
    if "://" in str(location):
        raise InputError(f"a job file must be local, which {location} is not")
    path = Path(location)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    sections = {
        name: table.pop(name) for name in ("cluster", "generate") if isinstance(table.get(name), dict)
    }
    values = _checked(path, table | sections.get("cluster", {}), submit)
    if "generate" in sections:
        values["generate"] = _checked(path, sections["generate"], generate)
        if "out" in values["generate"]:
            raise InputError(f"{path}: unknown key out in [generate]; the data goes to the job's input")
    if "input" not in values:
        raise InputError(f"{path} has no input")
    return located(values, path.parent)


def located(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The same options, with their relative paths starting from ``folder``."""

    def beside(location: str) -> str:
        return location if "://" in location else str(folder / Path(location).expanduser())

    def is_file(labels: str) -> bool:
        return any(name and Path(beside(name)).exists() for name in (labels, labels.rpartition(":")[0]))

    paths = ["input", "run", *(declared.name for declared in SUBMIT if declared.path)]
    paths += [key for key in ("truth", "known") if is_file(values.get(key, ""))]
    return values | {key: beside(values[key]) for key in paths if key in values}


def overridden(from_file: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
    """Typed options win. Asking for one kind of cluster sets aside what the file says of the other."""
    for kind, other in ((_RUNNING, _STARTED), (_STARTED, _RUNNING)):
        if any(name.startswith(kind) for name in typed):
            from_file = {name: value for name, value in from_file.items() if not name.startswith(other)}
    return from_file | typed


def _checked(path: Path, table: dict[str, Any], command: click.Command) -> dict[str, Any]:
    options, values = {str(option.name): option for option in command.params}, {}
    for key, value in table.items():
        name = key.replace("-", "_").lower()
        if name not in options:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name, options, 1))
            raise InputError(f"{path}: unknown key {key}{hint}")
        option, listed = options[name], value if isinstance(value, list) else [value]
        if name in values or not listed or any(isinstance(part, dict | list) for part in listed):
            raise InputError(f"{path}: {key} {'is given twice' if name in values else 'needs a plain value'}")
        parts = [str(part) for part in listed]
        try:
            values[name] = (
                tuple(parts) if option.multiple else option.type.convert(",".join(parts), option, None)
            )
        except click.BadParameter as error:
            raise InputError(f"{path}: {key}: {error.message}") from error
    return values
