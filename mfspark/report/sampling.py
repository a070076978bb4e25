"""A model of any size as a scene: Spark picks the items to draw, and finds their titles."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark.compat import to_arrow
from mfspark.data.columns import column, find_columns
from mfspark.data.parsing import type_of
from mfspark.data.selecting import with_ids
from mfspark.data.titles import with_titles
from mfspark.engines.platform import upload
from mfspark.errors import InputError, SettingError
from mfspark.model import Model
from mfspark.report.geometry import fame, neighbours, project
from mfspark.report.people import LISTED, People, Person
from mfspark.report.scene import DRAWN_ITEMS, Entry, Focus, Scene, item_labels, label
from mfspark.scoring.ranking import RANKED_BY
from mfspark.settings import Colouring

_COLOUR = "_mfspark_colour"


@dataclass(frozen=True)
class Sample:
    scene: Scene
    items: pa.Table
    users: list[Focus]

    def neighbourhoods(self) -> list[Focus]:
        """For each item, its nearest among those that are drawn."""
        near = neighbours(self.items, LISTED)
        return [
            Focus(item, [Entry(other, f"{cosine:.2f}") for other, cosine in near[item]])
            for item in range(len(self.items))
        ]


def popular(model: Model, picked: DataFrame | None = None) -> pa.Table:
    """The most popular items, after the one whose `id` is picked."""
    items = model.tables.item_factors.select(*RANKED_BY)
    rows = to_arrow(items.orderBy(F.desc("popularity"), "id").limit(DRAWN_ITEMS))
    if picked is None:
        return rows
    if not (own := to_arrow(with_ids(items, picked))):
        raise InputError("The model does not know this item. Check its id.")
    others = rows.filter(pc.not_equal(rows["code"], own["code"][0]))
    return pa.concat_tables([own.cast(rows.schema), others])


def sample(
    model: Model, items: pa.Table, people: People, titles: DataFrame | None, columns: Colouring
) -> Sample:
    """Of these items, these people, and the further items that their lists name."""
    named = {code for one in people.persons for code in (*one.past, *dict(one.best))}
    if lacking := named - set(items["code"].to_pylist()):
        codes = f"code IN ({', '.join(map(str, sorted(lacking)))})"
        more = to_arrow(model.tables.item_factors.select(*RANKED_BY).where(codes))
        items = pa.concat_tables([items, more.sort_by("id").cast(items.schema)])
    labels, colours = described(items["id"], titles, columns)
    points, shares = project(items, people.vectors)
    places = {code: place for place, code in enumerate(items["code"].to_pylist())}
    users = [
        _focus(one, len(items) + number, places, labels, items["bias"])
        for number, one in enumerate(people.persons)
    ]
    names = [
        label(one.id if one.idol is None else f"A fan of {labels[places[one.idol]]}")
        for one in people.persons
    ]
    scene = Scene(points, labels + names, fame(items), colours, shares)
    return Sample(scene, items, users)


def described(
    ids: pa.ChunkedArray, titles: DataFrame | None, columns: Colouring
) -> tuple[list[str], list[str | None] | None]:
    """Each item's label, and any colours."""
    if titles is None:
        if columns != Colouring():
            raise SettingError("These columns are those of a table of titles. Give titles too.")
        return item_labels(ids.to_pylist(), [None] * len(ids)), None
    rows = upload(titles.sparkSession, pa.table({"item_id": ids, "place": range(len(ids))}))
    if columns.colour_col:
        name = find_columns(titles.columns, columns, ["colour"])["colour"]
        listed = isinstance(type_of(titles, name), T.ArrayType)
        text = F.array_join(column(name), "|") if listed else column(name).cast("string")
        colours = titles.withColumn(_COLOUR, F.trim(F.split(text, r"\|")[0]))
        rows = with_titles(rows, colours, key_col=columns.key_col, title_col=_COLOUR)
        rows = rows.withColumnRenamed("title", "colour")
    rows = with_titles(rows, titles, key_col=columns.key_col, title_col=columns.title_col)
    found = to_arrow(rows).sort_by("place").to_pydict()
    groups = [colour and label(colour) for colour in found.get("colour", ())]
    return item_labels(found["item_id"], found["title"]), groups or None


def _focus(
    one: Person, point: int, places: dict[int, int], labels: list[str], biases: Any
) -> Focus:
    def reason(code: int) -> str:
        """The greatest parts of the score, where they raise it."""
        (past, share), own = one.reasons.get(code, (0, 0.0)), biases[places[code]].as_py()
        parts = [f"{share:+#.2g} from {labels[places[past]]}"] if share > 0 else []
        return "; ".join(parts + [f"{own:+#.2g} general appeal"] * (own > 0))

    best = [Entry(places[code], f"{score:.2f}", reason(code)) for code, score in one.best]
    past = [Entry(places[code], f"{one.values[code]:,.6g}") for code in one.past]
    return Focus(point, best, past, len(one.values))
