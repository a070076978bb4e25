"""What each command takes, beyond the settings that the Python interface shares."""

from dataclasses import dataclass

from mfspark.checked import Settings, setting
from mfspark.settings import (
    ALGORITHMS,
    FORMATS,
    Colouring,
    Columns,
    Events,
    Explaining,
    FoldingIn,
    Gating,
    Judging,
    Resuming,
    Retention,
    Saving,
    Source,
    Splitting,
    Titling,
)


@dataclass(frozen=True, kw_only=True)
class Common(Settings):
    scratch: str | None = setting(None, "schema for scratch tables, where Spark has no checkpoints")


@dataclass(frozen=True, kw_only=True)
class Fitting(Settings):
    input: str = setting(None, "path or catalog name of the interactions")
    validation: str | None = setting(None, "held-out interactions, in the form of the input")
    views: str | None = setting(None, "further pairs for the users' histories, in that form too")
    algorithm: str = setting("als", "how to fit", choices=tuple(ALGORITHMS))


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    model: str = setting(None, "path or catalog name under which to save")
    format: str | None = setting(None, "of the factor tables; delta if new", choices=FORMATS)
    warm_start: bool = setting(False, "go on from the current version, if there is one")
    checkpoints: bool = setting(True, "keep checkpoints beside the model, and resume from them")
    mlflow: bool = setting(False, "log the settings, the curves and the location to MLflow")


@dataclass(frozen=True, kw_only=True)
class Validating(Training):
    model: str | None = setting(None, "ignored, as is all that is not about the input")  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class Trying(Settings):
    held_out: str | None = setting(None, "interactions on which the gate judges the version")


@dataclass(frozen=True, kw_only=True)
class Tuning(Settings):
    search: str = setting(None, "values to try, such as 'rank=16,32 reg=0.01:1' (a range)")
    trials: int | None = setting(None, "random draws; by default, the whole grid", least=1)
    metric: str | None = setting(None, "to judge by; rmse, or ndcg@10 if implicit")
    output: str | None = setting(None, "path or catalog name of the table of trials")
    format: str | None = setting(None, "of that table; delta if new", choices=FORMATS)
    best: str | None = setting(None, "local file for the best settings, which are also printed")


@dataclass(frozen=True, kw_only=True)
class Parting(Settings):
    input: str = setting(None, "path or catalog name of the interactions")
    train: str = setting(None, "path or catalog name for the rows that are kept")
    test: str = setting(None, "path or catalog name for the rows that are held out")
    folds: int | None = setting(None, "cut into so many by hash, and hold out one", least=2)
    fold: int = setting(1, "the fold to hold out", least=1)
    overwrite: bool = setting(False, "replace an earlier split at those locations")
    format: str | None = setting(None, "of both; delta if new", choices=FORMATS)


@dataclass(frozen=True, kw_only=True)
class Locating(Settings):
    model: str = setting(None, "path or catalog name of the model")


@dataclass(frozen=True, kw_only=True)
class Promoting(Locating):
    version: str = setting(None, "version or run id to make current")


@dataclass(frozen=True, kw_only=True)
class Withdrawing(Locating):
    version: str | None = setting(
        None, "act only if this version is current, so that a retry is safe"
    )


@dataclass(frozen=True, kw_only=True)
class Pruning(Locating):
    version: str | None = setting(None, "remove just this version, such as a damaged one")


@dataclass(frozen=True, kw_only=True)
class Forgetting(Locating):
    users: str = setting(None, "table of the user ids to remove")
    user_col: str | None = setting(None, "its column of ids; text without one is an id a line")
    encoding: str = setting("UTF-8", "of that table, if it is text")


@dataclass(frozen=True, kw_only=True)
class Updating(Locating):
    input: str = setting(None, "path or catalog name of the new events")
    views: str | None = setting(None, "further pairs for the users' histories, in that form too")


@dataclass(frozen=True, kw_only=True)
class Loading(Locating):
    version: str | None = setting(None, "of the model, or a run id; by default, the current one")


@dataclass(frozen=True, kw_only=True)
class Evaluating(Loading):
    input: str = setting(None, "path or catalog name of the held-out interactions")


@dataclass(frozen=True, kw_only=True)
class Scoring(Loading):
    output: str | None = setting(None, "path or catalog name; without it, some rows are printed")
    format: str | None = setting(None, "of the output; by default, the model's", choices=FORMATS)


@dataclass(frozen=True, kw_only=True)
class Predicting(Settings):
    input: str = setting(None, "path or catalog name of the pairs")
    prediction_col: str = setting("prediction", "name of the added prediction column")
    source_col: str = setting("source", "name of the added source column")


@dataclass(frozen=True, kw_only=True)
class Listing(Settings):
    k: int = setting(10, "length of each list", least=1)
    items: str | None = setting(None, "table of the item ids to use")
    titles: str | None = setting(None, "table of item ids and titles, to add to the lists")
    encoding: str = setting("UTF-8", "of those tables that are text")


@dataclass(frozen=True, kw_only=True)
class Recommending(Settings):
    users: str | None = setting(None, "table of the user ids to use")
    exclude: str | None = setting(None, "table of pairs to leave out")
    exclude_seen: bool = setting(True, "leave out the pairs that were trained on")
    as_of: str | None = setting(None, "time for a temporal model; by default, its last day")
    per: str = setting("user", "list items per user, or users per item", choices=("user", "item"))


@dataclass(frozen=True, kw_only=True)
class Questioning(Settings):
    input: str | None = setting(None, "table of pairs; by default, the users' recommendations")
    users: str | None = setting(None, "table of the user ids to use")


@dataclass(frozen=True, kw_only=True)
class Comparing(Settings):
    among: str | None = setting(None, "table of the item ids that may be neighbours")


@dataclass(frozen=True, kw_only=True)
class Showing(Settings):
    titles: str | None = setting(None, "table of item ids and titles")


@dataclass(frozen=True, kw_only=True)
class Reporting(Loading, Showing):
    output: str = setting(None, "local .html file to write")
    held_out: str | None = setting(None, "interactions on which to judge it, beside a baseline")
    real_users: bool = setting(False, "show real users' ids and histories, not made-up ones")
    users: str | None = setting(None, "table of the real user ids to show")


@dataclass(frozen=True, kw_only=True)
class Exploring(Showing):
    input: str | None = setting(None, "interactions to sample; by default, made-up listeners")
    implicit: bool = setting(False, "values are counts of events, not ratings")
    port: int = setting(0, "on 127.0.0.1; 0 is any free one", least=0, most=65535)


@dataclass(frozen=True, kw_only=True)
class Demo(Settings):
    output: str = setting("demo", "folder for the play counts, the model and the report")


_FITTING: list[type[Settings]] = [Fitting, *ALGORITHMS.values(), Columns, Source, Events]
_TRAINING: list[type[Settings]] = [*_FITTING, Saving, Trying, Gating, Resuming]
_OWN: dict[str, tuple[str, tuple[type[Settings], ...]]] = {
    "validate": ("check an input as training would, with its flags", (Validating, *_TRAINING)),
    "train": ("train a model and save it", (Training, *_TRAINING)),
    "fold-in": (
        "take new events in without training",
        (Updating, FoldingIn, Columns, Source, Events, Saving),
    ),
    "explain": (
        "say which past items gave a score",
        (Scoring, Questioning, Explaining, Listing, Titling, Columns, Source),
    ),
    "recommend": ("list each user's best items", (Scoring, Listing, Recommending, Titling)),
    "predict": ("score given pairs", (Scoring, Predicting, Columns, Source)),
    "similar": ("list each item's nearest items", (Scoring, Listing, Comparing, Titling)),
    "split": ("hold some interactions out", (Parting, Splitting, Columns, Source)),
    "evaluate": ("judge a model on held-out data", (Evaluating, Judging, Columns, Source, Events)),
    "tune": ("search for the best settings", (Tuning, *_FITTING)),
    "report": ("write a page that shows a model", (Reporting, Colouring, Columns, Source, Events)),
    "explore": ("watch the solver in a browser", (Exploring, Colouring, Columns, Source, Events)),
    "versions": ("list a model's saved versions", (Locating,)),
    "publish": (
        "make a saved version current if it passes the gate",
        (Promoting, Trying, Gating, Columns, Source, Events),
    ),
    "prune": ("remove old versions", (Pruning, Retention)),
    "forget": ("remove users from every version", (Forgetting,)),
    "promote": ("make a saved version current, gate or no gate", (Promoting,)),
    "rollback": ("withdraw the current version, for the one before it", (Withdrawing,)),
    "demo": ("train on made-up listeners and show one's recommendations", (Demo,)),
}
COMMANDS: dict[str, tuple[str, tuple[type[Settings], ...]]] = {
    name: (summary, (*groups, Common)) for name, (summary, groups) in _OWN.items()
}
