"""What a trained model consists of. Training makes it, the store keeps it, scoring reads it."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ROLES = ("user", "item", "value", "time", "weight")  # of columns
ID_ROLES = ROLES[:2]
HISTORY_SIDES = {"none": 0, "user": 1, "both": 2}
BINS = 30  # equal stretches of the training days, each with a bias for each item
# At a lag from a user's centre, drift counts sign(lag)·(|lag| / DRIFT_DAYS)^DRIFT_POWER times.
DRIFT_DAYS, DRIFT_POWER = 365, 0.4


@dataclass(frozen=True)
class Contents:
    """Which columns a model's tables have."""

    baseline: bool
    temporal: bool
    history_sides: int  # how many: users first, then items
    weighted: bool
    dated: bool

    def factors(self, users: bool) -> list[str]:
        own = ["drift", "bias_drift", "span", "days", "day_biases"] if users else ["bin_biases"]
        names = ["id", "factors", "bias", "popularity"] + ["code"] * (not users)
        names += ["baseline"] * self.baseline + own * self.temporal
        return names + ["history_weights"] * (self.history_sides > users)

    @property
    def history(self) -> list[str]:
        return ["id", "items", "values"] + ["weights"] * self.weighted + ["rated_on"] * self.dated


@dataclass(frozen=True)
class Priors:
    """What fixes a row's equation, besides its neighbours. The lists are for each side."""

    base: list[list[float]]
    slope: list[list[float]]
    curvature: list[list[float]]
    noise: float | None
    mean_weight: float
    strengths: list[float] | None  # of a temporal model


@dataclass(frozen=True)
class Iteration:
    iteration: int
    objective: float
    rmse: float
    validation_rmse: float | None
    seconds: float = 0.0
    validation_ndcg: float | None = None  # where an implicit model stops early

    @property
    def held_out_loss(self) -> float:
        if self.validation_ndcg is not None:
            return -self.validation_ndcg
        return self.validation_rmse or 0


@dataclass(frozen=True)
class Counts:
    users: int
    items: int
    ratings: int  # after duplicates were merged
    duplicates: int  # rows merged into another
    skipped: int  # rows with an empty id, value or weight
    held_out: int


@dataclass(frozen=True)
class Info:
    """Everything but the tables."""

    settings: dict[str, Any]
    user_col: str
    item_col: str
    counts: Counts
    mean: float  # of the training values
    offset: float  # what every score adds: the mean if there are biases, else 0
    lowest: float
    highest: float
    log: list[Iteration]
    kept_iteration: int
    engine: str
    user_blocks: int
    item_blocks: int
    # Format 1 lacks the rest.
    algorithm: str = "als"
    value_col: str | None = None
    time_col: str | None = None
    has_baseline: bool = False
    first_day: int | None = None  # of a temporal model's training data, counted from 1970
    last_day: int | None = None
    # Format 2 lacks the rest.
    weight_col: str | None = None
    weighted: bool = False
    priors: Priors | None = None
    fingerprint: str | None = None  # of the data and the settings
    folded_into: str | None = None  # the stored version that a fold-in began with
    # Format 3 lacks the rest.
    seconds: dict[str, float] | None = None  # for each stage of the training

    @property
    def implicit(self) -> bool:
        return self.settings.get("implicit", False)

    @property
    def temporal(self) -> bool:
        return self.settings.get("temporal", False)

    @property
    def stages(self) -> dict[str, float]:
        return self.seconds or {"train": sum(entry.seconds for entry in self.log)}

    @property
    def names(self) -> dict[str, str]:
        """The column that each role had in training."""
        names = {role: getattr(self, f"{role}_col") for role in ROLES}
        return {role: name for role, name in names.items() if name}

    @property
    def contents(self) -> Contents:
        foldable = self.priors is not None
        sides = HISTORY_SIDES[self.settings.get("history", "none")] * foldable
        dated = self.temporal and foldable
        return Contents(self.has_baseline, self.temporal, sides, self.weighted, dated)

    @property
    def has_biases(self) -> bool:
        return self.settings["biases"] != "none"

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_json(text: str) -> "Info":
        fields = json.loads(text)
        fields.pop("run", None)  # the store's own
        log = [Iteration(**entry) for entry in fields["log"]]
        priors = fields.get("priors") and Priors(**fields["priors"])
        return Info(**fields | {"counts": Counts(**fields["counts"]), "log": log, "priors": priors})


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Tables:
    user_factors: "DataFrame"
    item_factors: "DataFrame"
    history: "DataFrame | None"  # a user's id, their items' codes, their values
    info: Info
