"""What a trained model consists of. Training makes it, the store keeps it, scoring reads it."""

import dataclasses
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

HISTORY_COLUMNS = ["id", "items", "values"]
BINS = 30  # equal stretches of the training days, each with a bias for each item
# At a lag from a user's centre, drift counts sign(lag)·(|lag| / DRIFT_DAYS)^DRIFT_POWER times.
DRIFT_DAYS, DRIFT_POWER = 365, 0.4


def factor_columns(users: bool, baseline: bool, temporal: bool) -> list[str]:
    over_time = ["drift", "bias_drift", "span", "days", "day_biases"] if users else ["bin_biases"]
    names = ["id", "factors", "bias", "popularity"] + ["code"] * (not users)
    return names + ["baseline"] * baseline + over_time * temporal


@dataclass(frozen=True)
class Iteration:
    iteration: int
    objective: float
    rmse: float
    validation_rmse: float | None
    seconds: float = 0.0
    validation_ndcg: float | None = None  # where an implicit model stops early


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

    @property
    def implicit(self) -> bool:
        return self.settings.get("implicit", False)

    @property
    def temporal(self) -> bool:
        return self.settings.get("temporal", False)

    @property
    def names(self) -> dict[str, str]:
        """The column that each role had in training."""
        names = {role: getattr(self, f"{role}_col") for role in ("user", "item", "value", "time")}
        return {role: name for role, name in names.items() if name}

    def columns(self, users: bool) -> list[str]:
        return factor_columns(users, self.has_baseline, self.temporal)

    @property
    def has_biases(self) -> bool:
        return self.settings["biases"] != "none"

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_json(text: str) -> "Info":
        fields = json.loads(text)
        log = [Iteration(**entry) for entry in fields["log"]]
        return Info(**fields | {"counts": Counts(**fields["counts"]), "log": log})


@dataclass(frozen=True)
class Tables:
    user_factors: "DataFrame"
    item_factors: "DataFrame"
    history: "DataFrame | None"  # a user's id, their items' codes, their values
    info: Info
