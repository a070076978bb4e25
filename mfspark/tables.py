"""What a trained model consists of. Training makes it, the store keeps it, scoring reads it."""

import dataclasses
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

FACTOR_COLUMNS = ["id", "factors", "bias", "popularity"]
HISTORY_COLUMNS = ["id", "items", "values"]


@dataclass(frozen=True)
class Iteration:
    iteration: int
    objective: float
    rmse: float
    validation_rmse: float | None
    seconds: float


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

    @property
    def implicit(self) -> bool:
        return self.settings["implicit"]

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
    item_factors: "DataFrame"  # with a column `code` too
    history: "DataFrame | None"  # a user's id, their items' codes, their values
    info: Info
