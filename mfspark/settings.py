"""Every setting, declared once: the keyword, the TOML key and the flag share its name."""

import dataclasses
import difflib
import math
import numbers
import typing
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from mfspark.errors import SettingError

MAX_RANK = 512
FORMATS = ("delta", "parquet")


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
        bounds = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
        options.insert(0, f"{noun} {bounds}")
    if bool in kinds:
        options += ["true", "false"]
    return " or ".join(options) or "text"


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """Which columns hold what. Those left out are recognised by their usual names."""

    user_col: str | None = setting(None, "column of user ids")
    item_col: str | None = setting(None, "column of item ids")
    value_col: str | None = setting(None, "column of ratings or counts; '' for none")
    time_col: str | None = setting(None, "column of times; '' for none")
    weight_col: str | None = setting(None, "column of row weights; '' for none")
    time_format: str | None = setting(None, "Spark pattern of times in text, such as dd/MM/yyyy")


@dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """How to read an input."""

    input_format: str | None = setting(
        None, "by default, told from the input", choices=("parquet", "delta", "table", "text")
    )
    separator: str | None = setting(None, "between the fields of a text file")
    header: bool | None = setting(None, "whether a text file names its columns")
    encoding: str = setting("UTF-8", "of a text file")


@dataclass(frozen=True, kw_only=True)
class ALSSettings(Settings):
    """A setting left at None takes the default for the kind of feedback; see `resolved`."""

    rank: int = setting(32, "factors for each user and item", least=1, most=MAX_RANK)
    iterations: int = setting(10, "sweeps over items and users, at most", least=1)
    reg: float | str | None = setting(None, "regularisation λ", choices=("auto",), least=0)
    reg_scaling: str | None = setting(
        None, "how λ grows with a row's ratings", choices=("none", "count", "frequency")
    )
    reg_exponent: float = setting(1.0, "ν in frequency scaling", least=0, most=2)
    biases: str | None = setting(None, "user and item offsets", choices=("none", "learned"))
    implicit: bool = setting(False, "values are counts of events, not ratings")
    alpha: float = setting(1.0, "implicit: weight of an observed pair", least=0, most=10**6)
    confidence: str = setting(
        "log", "implicit: how weight grows with the value", choices=("linear", "log", "binary")
    )
    unobserved_weight: float | None = setting(
        None, "implicit: α₀, which selects Rendle's objective", least=1e-9, most=10**6
    )
    duplicates: str | None = setting(
        None, "what a repeated pair means", choices=("sum", "mean", "latest", "max", "keep")
    )
    solver: str = setting("cg", "conjugate gradients or Cholesky", choices=("cg", "exact"))
    cg_steps: int = setting(2, "conjugate-gradient steps for a row", least=1, most=MAX_RANK)
    tolerance: float = setting(
        0.0, "stop once the objective falls by less than this share", least=0, most=1
    )
    patience: int = setting(0, "stop after this many sweeps with no best held-out RMSE", least=0)
    keep_history: bool = setting(True, "keep each user's items, to leave them out later")
    seed: int = setting(0, "of the start vectors", least=0, most=2**63 - 1)
    engine: str = setting("auto", "where blocks are solved", choices=("auto", "cluster", "memory"))
    blocks: int | None = setting(None, "blocks of users and of items", least=1, most=20_000)
    worker_memory_mb: int = setting(1024, "what one Python worker may use", least=512)
    progress: bool = setting(True, "show a progress bar or log lines")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.implicit and self.biases == "learned":
            raise SettingError("Implicit models have no biases. Leave biases out, or use 'none'.")
        if self.reg == "auto" and self.implicit:
            raise SettingError("reg='auto' is for ratings. Leave reg out, or give a number.")
        if self.reg in ("auto", None) and self.reg_scaling and not self.implicit:
            raise SettingError("reg_scaling scales a fixed λ. Give reg as a number too.")
        if self.implicit and self.patience:
            raise SettingError(
                "Held-out RMSE does not tell how well an implicit model ranks, so patience "
                "cannot stop on it. Use tolerance instead."
            )
        if not self.implicit and self.unobserved_weight is not None:
            raise SettingError("unobserved_weight is for implicit feedback. Set implicit too.")
        if self.unobserved_weight is not None and self.alpha == 0:
            raise SettingError("With unobserved_weight, alpha 0 ignores the data. Raise alpha.")

    def resolved(self, has_times: bool) -> Self:
        """The same settings, with the defaults that depend on the data filled in."""
        if self.duplicates == "latest" and not has_times:
            raise SettingError("duplicates='latest' needs times. Set time_col, or use 'mean'.")
        defaults: dict[str, Any] = (
            {"reg": 0.1, "reg_scaling": "count", "biases": "none", "duplicates": "sum"}
            if self.implicit
            else {
                "reg": "auto",
                "reg_scaling": None if self.reg in ("auto", None) else "count",
                "biases": "learned",
                "duplicates": "latest" if has_times else "mean",
            }
        )
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **missing)

    @property
    def lanes(self) -> int:
        """Unknowns in a row's equation: the factors, and the bias if it is learned."""
        return self.rank + (self.biases == "learned")
