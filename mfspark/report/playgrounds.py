"""The data that the explorer trains on: made-up listeners, or a sample of a user's own."""

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark.blocks.chunks import TRAINING, complete_rows, pack
from mfspark.blocks.messages import summed
from mfspark.compat import to_arrow
from mfspark.data import synthetic
from mfspark.data.interactions import Interactions
from mfspark.report.live import Playground
from mfspark.report.sampling import described
from mfspark.settings import ALSSettings, Colouring, Columns

SAMPLED_ROWS = 200_000


def made_up(implicit: bool) -> Playground:
    rows = synthetic.play_counts() if implicit else synthetic.star_ratings()
    looks = {
        row["track_id"]: (row["title"], row["genre"]) for row in synthetic.catalogue().to_pylist()
    }
    return Playground.of(rows.rename_columns(["user", "item", "value"]), implicit, looks)


def sampled(
    ratings: DataFrame,
    implicit: bool,
    columns: Columns,
    titles: DataFrame | None,
    colouring: Colouring,
) -> Playground:
    """Whole users, chosen by hash, with about SAMPLED_ROWS rows between them."""
    data = Interactions.prepare(ratings, None, None, columns, ALSSettings(implicit=implicit))
    rows = data.frames[TRAINING]
    draw = F.pmod(F.xxhash64("user"), F.lit(max(rows.count(), 1)))
    some = rows.where(draw < 2 * SAMPLED_ROWS).orderBy(draw, "user", "item").limit(SAMPLED_ROWS)
    table = to_arrow(some)
    data.check(summed(pack(table.to_batches(), 0, TRAINING)))
    table = complete_rows(table)
    items = pc.unique(table["item"])
    labels, colours = described(items, titles, colouring)
    looks = zip(labels, colours or [None] * len(labels), strict=True)
    return Playground.of(table, implicit, dict(zip(items.to_pylist(), looks, strict=True)))
