"""The users that a scene shows, as a small model of their own, and their lists."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark.blocks.stamps import SECONDS_IN_DAY
from mfspark.compat import to_arrow
from mfspark.data.selecting import with_ids
from mfspark.engines.platform import upload
from mfspark.errors import InputError
from mfspark.model import Model
from mfspark.report.geometry import directions, fame, neighbours
from mfspark.scoring.explain import shares
from mfspark.scoring.ranking import broadcast_if_few
from mfspark.scoring.workshop import among
from mfspark.tables import Tables

MOST_USERS, MADE_UP_USERS = 50, 12
LISTED, PAST_SHOWN = 10, 10
FAMOUS, LIKED = 300, 6  # a made-up user likes so many of the most popular items


@dataclass(frozen=True)
class Person:
    """Items are given by their codes."""

    id: Any
    values: dict[int, float] = field(default_factory=dict)  # of their past, the highest first
    best: list[tuple[int, float]] = field(default_factory=list)  # with scores
    reasons: dict[int, tuple[int, float]] = field(default_factory=dict)  # past item, contribution
    idol: int | None = None  # the item that a made-up user was built around

    @property
    def past(self) -> list[int]:
        """The part that is shown: what they liked most, and whatever is a reason."""
        named = {past for past, _ in self.reasons.values()}
        return [c for place, c in enumerate(self.values) if place < PAST_SHOWN or c in named]


@dataclass(frozen=True)
class People:
    vectors: pa.Table | None
    persons: list[Person]


NOBODY = People(None, [])


def real(model: Model, chosen: DataFrame | None) -> People:
    """Those chosen, or else a sample by hash."""
    tables, users = model.tables, model.tables.user_factors
    if (ids := model.ids_in(chosen, "user")) is not None:
        users = with_ids(users, ids)
    vectors = to_arrow(users.orderBy(F.xxhash64("id")).limit(MOST_USERS)).sort_by("id")
    if not len(vectors):
        raise InputError("The model knows none of these users. Check their ids and their column.")
    known = upload(users.sparkSession, vectors.select(["id"]))
    return _listed(model, vectors, tables.history and among(tables.history, known, MOST_USERS))


def made_up(model: Model, popular: pa.Table) -> People:
    """Fans of a few alike items each, solved by fold-in. No row of a real user is used."""
    info, famous = model.info, popular[:FAMOUS]
    if info.priors is None:
        return NOBODY
    near, idols = neighbours(famous, min(LIKED - 1, len(famous) // 4) or 1), _far_apart(famous)
    liked = [[idol, *(other for other, _ in near[idol])] for idol in idols]
    events = pa.table(
        {
            "user_id": [user for user, items in enumerate(liked) for _ in items],
            "item_id": famous["id"].take([item for items in liked for item in items]),
        }
    )
    value = max(info.mean, 1.0) if info.implicit else info.highest
    usual = {"value": value, "time": (info.last_day or 0) * SECONDS_IN_DAY}
    if info.weighted:
        usual["weight"] = info.priors.mean_weight
    rows = upload(model.tables.item_factors.sparkSession, events)
    rows = rows.withColumns({role: F.lit(number) for role, number in usual.items()})
    empty = replace(
        model.tables,
        user_factors=model.tables.user_factors.limit(0).withColumn("id", F.lit(0).cast("long")),
        history=None,
        info=replace(info, settings=info.settings | {"keep_history": True}),
    )
    names: dict[str, Any] = {f"{role}_col": role for role in usual}
    fans = Model(empty).fold_in(rows, user_col="user_id", item_col="item_id", **names)
    people = _listed(fans, to_arrow(fans.tables.user_factors).sort_by("id"), fans.tables.history)
    codes = famous["code"].take(idols).to_pylist()
    return replace(people, persons=[replace(fan, idol=codes[fan.id]) for fan in people.persons])


def _far_apart(items: pa.Table) -> list[int]:
    """The most popular item, then each time a popular one that is unlike those so far."""
    units = directions(items)
    weights = np.sqrt(fame(items)) * units.any(axis=1)  # a zero vector is unlike all, for ever
    chosen = [int(np.argmax(weights))]
    for _ in range(MADE_UP_USERS - 1):
        chosen.append(int(np.argmax(weights * (1 - (units @ units[chosen].T).max(axis=1)))))
    return list(dict.fromkeys(chosen))


def _listed(model: Model, vectors: pa.Table, history: DataFrame | None) -> People:
    """The product's own lists and reasons, from a model of just these users, numbered."""
    info, items, ids = model.info, model.tables.item_factors, vectors["id"]

    def numbered(rows: pa.Table) -> DataFrame:
        return upload(items.sparkSession, rows.set_column(0, "id", pc.index_in(rows["id"], ids)))

    pasts = history and to_arrow(history)
    own = Tables(numbered(vectors), items, None if pasts is None else numbered(pasts), info)
    persons = {user: Person(user) for user in ids.to_pylist()}
    for row in pasts.to_pylist() if pasts else ():
        rated = zip(row["items"], row["values"], strict=True)
        for code, value in sorted(rated, key=lambda pair: -pair[1]):
            persons[row["id"]].values.setdefault(code, value)
    by_number = list(persons.values())
    ratings = sum(len(person.values) for person in by_number)
    few = replace(info, counts=replace(info.counts, users=len(ids), ratings=ratings))
    lists = Model(replace(own, info=few)).recommend(LISTED, exclude_seen=pasts is not None)
    codes = items.select(F.col("id").alias("item_id"), "code")
    listed = to_arrow(lists.join(broadcast_if_few(codes, info.counts.items), "item_id"))
    for row in listed.sort_by("rank").to_pylist():
        by_number[row["user_id"]].best.append((row["code"], row["score"]))
    has_past = pa.array([bool(person.values) for person in by_number]).take(listed["user_id"])
    solved = listed.filter(pc.and_(has_past, pc.equal(listed["source"], "model")))
    if solved and info.priors:
        pairs = upload(
            items.sparkSession, pa.table([solved["user_id"], solved["code"]], ["id", "item"])
        )
        for row in to_arrow(shares(own, pairs, (len(ids), len(solved)), 1)).to_pylist():
            by_number[row["user"]].reasons[row["code"]] = row["past"][0], row["shares"][0]
    return People(vectors, by_number)
