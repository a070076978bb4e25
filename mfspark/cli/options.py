"""What each command takes, beyond the settings that the Python interface shares."""

from dataclasses import dataclass

from mfspark.settings import FORMATS, ALSSettings, Columns, Settings, Source, setting


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    input: str = setting(None, "path or catalog name of the interactions")
    model: str = setting(None, "path or catalog name under which to save")
    validation: str | None = setting(None, "held-out interactions, in the form of the input")
    format: str | None = setting(None, "of the factor tables; delta if new", choices=FORMATS)


@dataclass(frozen=True, kw_only=True)
class Scoring(Settings):
    model: str = setting(None, "path or catalog name of the model")
    version: str | None = setting(None, "of the model; by default, the current one")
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


@dataclass(frozen=True, kw_only=True)
class Recommending(Settings):
    users: str | None = setting(None, "table of the user ids to use")
    exclude: str | None = setting(None, "table of pairs to leave out")
    exclude_seen: bool = setting(True, "leave out the pairs that were trained on")
    per: str = setting("user", "list items per user, or users per item", choices=("user", "item"))


@dataclass(frozen=True, kw_only=True)
class Comparing(Settings):
    among: str | None = setting(None, "table of the item ids that may be neighbours")


@dataclass(frozen=True, kw_only=True)
class Demo(Settings):
    output: str = setting("demo", "folder for the play counts and the model")


COMMANDS: dict[str, tuple[str, tuple[type[Settings], ...]]] = {
    "train": ("train a model and save it", (Training, ALSSettings, Columns, Source)),
    "recommend": ("list each user's best items", (Scoring, Listing, Recommending)),
    "predict": ("score given pairs", (Scoring, Predicting, Columns, Source)),
    "similar": ("list each item's nearest items", (Scoring, Listing, Comparing)),
    "demo": ("train on made-up listeners and show one's recommendations", (Demo,)),
}
