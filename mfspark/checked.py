"""Declaring settings, and checking their values."""

import dataclasses
import difflib
import math
import numbers
import typing
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from mfspark.errors import SettingError


def setting(
    default: Any,
    meaning: str,
    *,
    choices: Collection[str] = (),
    least: float = -math.inf,
    most: float = math.inf,
) -> Any:
    rules = {"help": meaning, "choices": choices, "least": least, "most": most}
    return dataclasses.field(default=default, metadata=rules)


def kinds_of(field: dataclasses.Field) -> tuple[Any, ...]:
    return typing.get_args(field.type) or (field.type,)


def refuse_unknown(names: Iterable[str], known: Collection[str], where: str = "") -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."
            raise SettingError(f"Unknown setting {name!r}{where}. {remedy}")


def check_whole(name: str, value: Any, least: int) -> None:
    """For an argument that belongs to no class of settings."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise SettingError(
            f"{name} cannot be {value!r}. Set it to a whole number of at least {least}."
        )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks each field against its annotation and the rules given to `setting`."""

    def __new__(cls, **settings: Any) -> Self:
        refuse_unknown(settings, cls.names())
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """From those of the values that are this class's."""
        return cls(**{name: values[name] for name in cls.names() if name in values})


def _checked(field: dataclasses.Field, value: Any) -> Any:
    kinds, rules = kinds_of(field), field.metadata
    if isinstance(value, bool) or value is None:
        if type(value) in kinds:
            return value
    elif isinstance(value, Mapping):
        if dict in kinds:
            return dict(value)
    elif isinstance(value, str):
        if str in kinds and (not rules["choices"] or value in rules["choices"]):
            return value
    elif isinstance(value, numbers.Real) and rules["least"] <= value <= rules["most"]:
        if float in kinds and math.isfinite(value):
            return float(value)
        if int in kinds and isinstance(value, numbers.Integral):
            return int(value)
    raise SettingError(f"{field.name} cannot be {value!r}. Set it to {describe(field)}.")


def describe(field: dataclasses.Field) -> str:
    """The values that a setting takes, in words."""
    kinds, rules = kinds_of(field), field.metadata
    options = [repr(choice) for choice in rules["choices"]]
    if int in kinds or float in kinds:
        noun = "a number" if float in kinds else "a whole number"
        least, most = rules["least"], rules["most"]
        bounds = f" from {least:,} to {most:,}" if most < math.inf else f" of at least {least:,}"
        options.insert(0, noun + bounds * (least > -math.inf))
    if bool in kinds:
        options += ["true", "false"]
    return " or ".join(options) or "text"
