"""Finding which column of a table holds what."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from mfspark.checked import Settings
from mfspark.errors import InputError
from mfspark.settings import Columns
from mfspark.tables import ROLES

STANDARD_NAMES = dict(zip(ROLES, ("user_id", "item_id", "value", "time", "weight"), strict=True))


def _ids(nouns: str) -> set[str]:
    return {noun + suffix for noun in nouns.split() for suffix in ("", "id")}


# For each role, sets of usual names in lower case without punctuation; earlier sets win.
_USUAL = {
    "user": [{"userid"}, _ids("user customer listener visitor member reviewer") | {"uid"}],
    "item": [
        {"itemid"},
        {name for name in _ids("movie product track song artist book article") if "id" in name}
        | {"item", "sku", "stockcode", "asin", "isbn", "iid"},
        _ids("movie product track song artist book article"),
    ],
    "value": [
        {"value"},
        {"rating", "ratings", "stars", "score", "plays", "playcount", "count", "quantity"},
        {"weight"},
    ],
    "time": [{"time"}, {"timestamp", "date", "datetime", "ts", "eventtime", "invoicedate"}],
}
# Roles that only some calls look for.
_OTHER = {
    "event": [{"eventtype"}, {"event", "eventname", "action"}, {"type"}],
    "key": [*_USUAL["item"][:2], {"id"}],
    "title": [{"title"}, {"name"}, {"description"}],
    "colour": [],
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_usual(name: str) -> bool:
    return any(_plain(name) in names for tiers in _USUAL.values() for names in tiers)


def column(name: str) -> Column:
    """A column by its exact name, dots and backticks included."""
    return F.col("`" + name.replace("`", "``") + "`")


def find_columns(
    names: Sequence[str],
    columns: Settings,
    roles: Collection[str] = ROLES,
    known: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """The column for each role that has one. Users and items must.

    It is the one given, else a `known` one that is there, else one with a usual name.
    """
    given = {role: getattr(columns, f"{role}_col") for role in (*ROLES, *_OTHER) if role in roles}
    for role, name in (known or {}).items():
        if given.get(role, "") is None and name in names and name not in given.values():
            given[role] = name
    found = {role: _named(names, role, name) for role, name in given.items() if name}
    for role in (role for role, name in given.items() if name is None):
        free = [name for name in names if name not in found.values()]
        if role == "weight":
            # Beside a `rating`, a column called weight may as well be kilograms.
            tiers = [{"weight"}] if found.get("value") == "value" else []
        else:
            tiers = (_USUAL | _OTHER)[role]
        for usual in tiers:
            matches = [name for name in free if _plain(name) in usual]
            if len(matches) > 1:
                raise InputError(f"Any of {matches} could be the {role} column. {_remedy(role)}")
            if matches:
                found[role] = matches[0]
                break
    for role in ("user", "item"):
        if role in roles and role not in found:
            raise missing_column(names, role)
    if len(set(found.values())) < len(found):
        raise InputError(f"One column cannot have two roles: {found}. Name another.")
    return found


def as_options(
    names: Mapping[str, str], columns: Columns, roles: Collection[str] = ROLES
) -> dict[str, Any]:
    """Keywords that select exactly these columns."""
    chosen = {f"{role}_col": names.get(role, "") for role in roles}
    return chosen | {"time_format": columns.time_format}


def missing_column(names: Sequence[str], role: str, more: str = "") -> InputError:
    return InputError(f"Found no {role} column among {list(names)}. {_remedy(role)}{more}")


def _named(names: Sequence[str], role: str, wanted: str) -> str:
    exact = [name for name in names if name == wanted]
    matches = exact or [name for name in names if name.strip().lower() == wanted.strip().lower()]
    if len(matches) == 1:
        return matches[0]
    problem = "more than one column" if matches else "no column"
    raise InputError(f"The input has {problem} {wanted!r}; it has {list(names)}. {_remedy(role)}")


def _remedy(role: str) -> str:
    return f"Name the right one with {role}_col (--{role}-col)."
