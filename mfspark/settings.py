"""Every setting, declared once: the keyword, the TOML key and the flag share its name."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from mfspark.checked import Settings, setting
from mfspark.errors import SettingError
from mfspark.tables import HISTORY_SIDES

MAX_RANK, MAX_LIST, MAX_ID_BYTES, MAX_BLOCKS = 512, 100_000, 4096, 20_000
FORMATS = ("delta", "parquet")
ENGINES = ("auto", "cluster", "memory")
_USUAL_RANK = "32, or 128 if implicit"  # until the settings are made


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
        None,
        "by default, told from the input",
        choices=("parquet", "delta", "table", "text", "json", "netflix"),
    )
    separator: str | None = setting(None, "between the fields of a text file")
    header: bool | None = setting(None, "whether a text file names its columns")
    encoding: str = setting("UTF-8", "of a text file")


@dataclass(frozen=True, kw_only=True)
class Events(Settings):
    """How rows become values."""

    event_col: str | None = setting(None, "column of event types")
    event_weights: str | dict | None = setting(None, "for each type, such as 'view=1,buy=5'")
    half_life_days: float | None = setting(None, "age at which a value is halved", least=1e-3)
    min_item_count: int = setting(1, "drop items with fewer users", least=1)
    min_user_count: int = setting(1, "then drop users with fewer items", least=1)


@dataclass(frozen=True, kw_only=True)
class Titling(Settings):
    key_col: str | None = setting(None, "column of item ids in the titles")
    title_col: str | None = setting(None, "column of titles")


@dataclass(frozen=True, kw_only=True)
class Colouring(Titling):
    colour_col: str | None = setting(None, "column of the titles to colour the items by")


@dataclass(frozen=True, kw_only=True)
class Judging(Settings):
    """How to evaluate."""

    k: int = setting(10, "length of each list", least=1)
    relevant_from: float | None = setting(None, "least held-out value that makes an item relevant")
    exclude_seen: bool = setting(True, "leave out the pairs that were trained on")


@dataclass(frozen=True, kw_only=True)
class Splitting(Settings):
    """How to hold rows out."""

    by: str = setting("hash", "what to hold out", choices=("hash", "time", "last"))
    test_share: float = setting(0.2, "by hash or time: share to hold out", least=1e-6, most=0.999)
    cutoff: str | None = setting(None, "by time: hold out from this time on, not a share")
    last: int = setting(1, "by last: rows to hold out for each user", least=1)
    seed: int = setting(0, "of the hash", least=0, most=2**63 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cutoff is not None and self.by != "time":
            raise SettingError("cutoff is for a split by time. Set by to 'time' too.")
        if self.test_share != Splitting.test_share and (self.by == "last" or self.cutoff):
            raise SettingError("test_share does not go with last or cutoff. Drop one.")
        if self.last != 1 and self.by != "last":
            raise SettingError("last is for a split by last rows. Set by to 'last' too.")


@dataclass(frozen=True, kw_only=True)
class Saving(Settings):
    """Which run a version comes from."""

    run_id: str | None = setting(None, "name of this run; a retry with it saves nothing twice")
    data_time: str | None = setting(
        None, "ISO time that the data stands for; by default, any date in run_id"
    )
    publish: bool = setting(True, "make the version current, if the gate lets it pass")


@dataclass(frozen=True, kw_only=True)
class Gating(Settings):
    """What a version must show to become current."""

    gate: bool = setting(True, "check a version before it becomes current")
    max_fall: float = setting(
        0.25, "share by which ratings, users, items or coverage may fall", least=0, most=1
    )
    margin: float | None = setting(
        None, "share by which a held-out figure may be worse; 0.02, or 0.1 if implicit", least=0
    )


@dataclass(frozen=True, kw_only=True)
class Retention(Settings):
    keep: int = setting(7, "how many of the latest versions to keep in any case", least=0)
    grace_hours: float = setting(24.0, "keep what was saved or current this recently", least=0)


@dataclass(frozen=True, kw_only=True)
class Resuming(Settings):
    checkpoint_minutes: float = setting(10.0, "time between checkpoints", least=0)


@dataclass(frozen=True, kw_only=True)
class FoldingIn(Settings):
    stored: str = setting(
        "merge", "what becomes of a known user's stored events", choices=("merge", "add", "drop")
    )
    engine: str = setting("auto", "where blocks are solved", choices=ENGINES)


@dataclass(frozen=True, kw_only=True)
class Explaining(Settings):
    reasons: int = setting(3, "past items to name for each pair", least=1, most=MAX_LIST)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """What ALS and SGD share. One left at None gets its default from `resolved`."""

    rank: int = setting(_USUAL_RANK, "factors for each user and item", least=1, most=MAX_RANK)
    iterations: int | None = setting(None, "passes over the data, at most", least=1)
    reg: float | str | None = setting(None, "regularisation λ", choices=("auto",), least=0)
    reg_scaling: str | None = setting(
        None, "how λ grows with a row's ratings", choices=("none", "count", "frequency")
    )
    biases: str | None = setting(
        None, "user and item offsets", choices=("none", "static", "learned")
    )
    damping: float = setting(5.0, "ratings at the mean that a static bias starts from", least=0)
    duplicates: str | None = setting(
        None, "what a repeated pair means", choices=("sum", "mean", "latest", "max", "keep")
    )
    tolerance: float = setting(
        0.0, "stop once the objective moves by less than this share", least=0, most=1
    )
    patience: int = setting(0, "stop after this many passes with no held-out best", least=0)
    keep_history: bool = setting(True, "keep each user's items, to leave them out later")
    seed: int = setting(0, "of the start vectors", least=0, most=2**63 - 1)
    engine: str = setting("auto", "where blocks are solved", choices=ENGINES)
    blocks: int | None = setting(None, "blocks of users and of items", least=1, most=MAX_BLOCKS)
    worker_memory_mb: int = setting(1024, "what one Python worker may use", least=512)
    progress: bool = setting(True, "show a progress bar or log lines")

    def __post_init__(self) -> None:
        if self.rank is _USUAL_RANK:
            object.__setattr__(self, "rank", 128 if getattr(self, "implicit", False) else 32)
        super().__post_init__()

    def resolved(self, has_times: bool) -> Self:
        """The same settings, with the defaults that depend on others or on the data filled in."""
        if self.duplicates == "latest" and not has_times:
            raise SettingError("duplicates='latest' needs times. Set time_col, or use 'mean'.")
        defaults = self._defaults(has_times).items()
        return dataclasses.replace(self, **{n: v for n, v in defaults if getattr(self, n) is None})

    def _defaults(self, has_times: bool) -> dict[str, Any]:
        return {
            "reg": "auto",
            "reg_scaling": None if self.reg in ("auto", None) else "count",
            "biases": "learned",
            "duplicates": "latest" if has_times else "mean",
        }

    def _check_scaling(self) -> None:
        if self.reg in ("auto", None) and self.reg_scaling:
            raise SettingError("reg_scaling scales a fixed λ. Give reg as a number too.")

    @property
    def model(self) -> "ALSSettings":
        """The model that is fitted, whatever fits it."""
        return ALSSettings(**{name: getattr(self, name) for name in TrainingSettings.names()})

    @property
    def essential(self) -> dict[str, Any]:
        """Without those that say only how the work is done."""
        aside = "engine", "blocks", "worker_memory_mb", "progress"
        return {name: value for name, value in vars(self).items() if name not in aside}

    @property
    def passes(self) -> int:
        assert self.iterations is not None, "resolve the settings first"
        return self.iterations

    @property
    def lanes(self) -> int:
        """Numbers in a row's vector: the factors, and the bias if there is one."""
        return self.rank + (self.biases != "none")

    @property
    def unknowns(self) -> int:
        """The lanes that are solved for."""
        return self.rank + (self.biases == "learned")


@dataclass(frozen=True, kw_only=True)
class ALSSettings(TrainingSettings):
    reg_exponent: float = setting(1.0, "ν in frequency scaling", least=0, most=2)
    implicit: bool = setting(False, "values are counts of events, not ratings")
    alpha: float = setting(1.0, "implicit: weight of an observed pair", least=0, most=10**6)
    confidence: str = setting(
        "log", "implicit: how weight grows with the value", choices=("linear", "log", "binary")
    )
    unobserved_weight: float | None = setting(
        None, "implicit: α₀, which selects Rendle's objective", least=1e-9, most=10**6
    )
    history: str | None = setting(
        None, "whose vectors lean on what they rated (SVD++)", choices=tuple(HISTORY_SIDES)
    )
    temporal: bool = setting(False, "biases and tastes change over time (timeSVD++)")
    nonnegative: bool = setting(False, "keep every factor at or above zero")
    solver: str = setting("cg", "conjugate gradients or Cholesky", choices=("cg", "exact"))
    cg_steps: int = setting(2, "conjugate-gradient steps for a row", least=1, most=MAX_RANK)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.implicit:
            self._check_implicit()
        else:
            self._check_scaling()
        if not self.implicit and self.unobserved_weight is not None:
            raise SettingError("unobserved_weight is for implicit feedback. Set implicit too.")
        if self.temporal and self.biases not in ("learned", None):
            raise SettingError("A temporal model learns its biases. Leave biases out.")
        if self.temporal and self.nonnegative:
            raise SettingError("Drifting factors can turn negative. Drop temporal or nonnegative.")

    def _check_implicit(self) -> None:
        if self.biases not in ("none", None):
            raise SettingError("Implicit models have no biases. Leave biases out, or use 'none'.")
        if self.reg == "auto":
            raise SettingError("reg='auto' is for ratings. Leave reg out, or give a number.")
        if self.temporal or self.history not in ("none", None):
            raise SettingError("history and temporal are for ratings. Drop them, or implicit.")
        if self.unobserved_weight is not None and self.alpha == 0:
            raise SettingError("With unobserved_weight, alpha 0 ignores the data. Raise alpha.")

    def _defaults(self, has_times: bool) -> dict[str, Any]:
        history = self.history or ("user" if self.temporal else "none")
        own = {"history": history, "iterations": 10 if history == "none" else 20}
        if self.implicit:
            return own | {
                "reg": 0.1,
                "reg_scaling": "count",
                "biases": "none",
                "duplicates": "sum",
            }
        return super()._defaults(has_times) | own

    @property
    def model(self) -> "ALSSettings":
        return self

    @property
    def history_sides(self) -> range:
        """Users are side 0 and items side 1."""
        return range(HISTORY_SIDES[self.history or "none"])


@dataclass(frozen=True, kw_only=True)
class SGDSettings(TrainingSettings):
    learning_rate: float | str = setting("auto", "SGD: step size", choices=("auto",), least=1e-12)
    schedule: str = setting(
        "joint", "SGD: all factors at once, or one after another", choices=("joint", "funk")
    )
    start: float | None = setting(None, "SGD: value of every factor at first; by default, random")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_scaling()
        if self.reg_scaling == "frequency":
            raise SettingError("SGD has no frequency scaling. Use 'count' or 'none'.")
        if self.start == 0 or (self.start is not None and self.schedule == "joint"):
            raise SettingError(
                "Factors that start equal stay equal unless they are trained in turn, and zeros "
                "stay zero. Leave start out, or give a small one with schedule='funk'."
            )

    def _defaults(self, has_times: bool) -> dict[str, Any]:
        return super()._defaults(has_times) | {"iterations": 30}


ALGORITHMS: dict[str, type[TrainingSettings]] = {"als": ALSSettings, "sgd": SGDSettings}


def algorithm_of(settings: TrainingSettings) -> str:
    return next(name for name, kind in ALGORITHMS.items() if isinstance(settings, kind))
