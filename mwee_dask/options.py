"""An option is declared once, as a field of a settings class.

    @dataclass(frozen=True)
    class Example(Settings):
        window: float | None = option(None, "The filter's width.", between=(0.2, 1e6))

The field gives its name and type. The command line, job files, the estimator and the manual's
tables are made from these declarations. This module imports nothing slow, as ``--help`` needs it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Self, TypeVar, get_args, get_origin

from mwee_dask.errors import InputError

Value = TypeVar("Value")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Option:
    default: Any
    #: For ``--help`` and the manual. It need not repeat the default, the choices or the range.
    help: str
    #: What stands for the value in ``--help``.
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    #: A number's least and greatest value.
    between: tuple[float, float] | None = None
    #: The default in words, where the value does not say it.
    unset: str | None = None
    #: Whether the value is a path, which a job file gives relative to itself.
    path: bool = False
    #: Whether the estimator has it as a parameter, or the parameter's name if that is another.
    parameter: bool | str = True
    #: Whether ``predict`` takes it too, although it belongs to the clustering.
    predict: bool = False
    #: By default the field's.
    name: str = ""
    annotation: Any = str

    @property
    def kind(self) -> type:
        """What typed text is converted to. An option of several types takes text, which its class reads."""
        parts = get_args(self.annotation) if isinstance(self.annotation, UnionType) else [self.annotation]
        kinds = [get_origin(part) or part for part in parts if part is not NoneType]
        return kinds[0] if len(kinds) == 1 else str

    def checked(self, value: Any) -> Any:
        if value is not None and self.choices and value not in self.choices:
            raise InputError(f"{flag(self.name)} must be one of {', '.join(self.choices)}, not {value!r}")
        if value is None or not self.between:
            return value
        least, most = self.between
        if not isinstance(value, Integral if self.kind is int else Real) or not least <= float(value) <= most:
            what = "a whole number" if self.kind is int else "a number"
            raise InputError(f"{flag(self.name)} must be {what} {self.range_text}, not {value!r}")
        return self.kind(value)

    @property
    def flags(self) -> list[str]:
        negated = self.kind is bool and self.default is None
        return [flag(self.name), *[flag(f"no_{self.name}")] * negated]

    @property
    def default_text(self) -> str:
        """Empty for an option that is simply off or absent."""
        if self.unset or self.default in (None, ()) or self.default is False:
            return self.unset or ""
        return f"{self.default:g}" if isinstance(self.default, float) else str(self.default)

    @property
    def range_text(self) -> str:
        least, most = self.between or (-math.inf, math.inf)
        return f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:.10g}"


def option(default: Value, help: str, metavar: str | None = None, **more: Any) -> Value:
    """A field that is an option; ``more`` holds attributes of `Option`.

    ``bool`` makes a switch, ``bool | None`` a pair ``--x/--no-x``, and ``tuple[str, ...]`` an option
    that may be repeated.
    """
    return field(default=default, metadata={"option": Option(default, help, metavar, **more)})


class Settings:
    """A frozen dataclass of options, and of parts that are settings themselves. Option names are flat."""

    def __post_init__(self) -> None:
        for name, declared in _members(type(self)).items():
            if isinstance(declared, Option):
                object.__setattr__(self, name, declared.checked(getattr(self, name)))

    @classmethod
    def options(cls) -> list[Option]:
        """Its own and its parts', in the order of their fields."""
        found = _members(cls).values()
        return [
            one for member in found for one in ([member] if isinstance(member, Option) else member.options())
        ]

    @classmethod
    def from_options(cls, values: Mapping[str, Any]) -> Self:
        """Other names are ignored, and None leaves the default."""
        given = {
            name: values.get(member.name) if isinstance(member, Option) else member.from_options(values)
            for name, member in _members(cls).items()
        }
        return cls(**{name: value for name, value in given.items() if value is not None})

    def as_options(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, member in _members(type(self)).items():
            value = getattr(self, name)
            values |= {member.name: value} if isinstance(member, Option) else value.as_options()
        return values

    def with_options(self, **values: Any) -> Self:
        return self.from_options(self.as_options() | values)

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = self.as_options()
        return {one.name: values[one.name] for one in self.options() if values[one.name] != one.default}


def _members(kind: Any) -> dict[str, Any]:
    """Each field's `Option`, or its class if it is a part."""
    members: dict[str, Any] = {}
    for member in fields(kind):
        declared = member.metadata.get("option")
        members[member.name] = (
            replace(declared, name=declared.name or member.name, annotation=member.type)
            if declared
            else member.type
        )
    return members
