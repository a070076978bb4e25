from functools import partial

import numpy as np
import pyarrow as pa

from mfspark.blocks.chunks import pack
from mfspark.blocks.cutting import ROWS, Layout
from mfspark.engines.memory import MemoryEngine
from mfspark.settings import ALSSettings
from mfspark.training.cut import cut
from tests.support import fit_table, random_ratings


def received(table, layout):
    """How many vectors each user block and each item block is sent."""
    chunks = MemoryEngine.post(pack(table.to_batches(), layout.user_blocks, False))
    blocks = cut(MemoryEngine(2), chunks, layout, ALSSettings().resolved(False))
    return [
        [sum(m.body.incoming.values()) for m in side.held if m.topic == ROWS]
        for side in (blocks.users, blocks.items)
    ]


def test_a_vector_goes_only_where_it_is_needed_and_once():
    diagonal = pa.table({"user": np.arange(500), "item": np.arange(500), "value": np.ones(500)})
    assert [sum(side) for side in received(diagonal, Layout(8, 8))] == [500, 500]
    assert received(random_ratings(30, 20, 600), Layout(2, 2)) == [[20, 20], [30, 30]]


def test_an_item_that_everyone_touched_does_not_gather_everyone():
    users = np.tile(np.arange(8000), 2)
    items = np.r_[np.zeros(8000, int), 1 + np.arange(8000) % 900]
    table = pa.table({"user": users, "item": items, "value": np.ones(16_000)})
    assert max(received(table, Layout(8, 8))[1]) == 8000
    assert max(received(table, Layout(8, 8, longest_item=100))[1]) < 1400
    flipped = table.rename_columns(["item", "user", "value"])
    assert max(received(flipped, Layout(8, 8, longest_user=100))[0]) < 1400


def test_rows_longer_than_a_batch_and_columns_beyond_16_bits():
    table = random_ratings(users=150_000, items=3, count=200_000, values=np.linspace(1, 5, 99_999))
    fit = partial(fit_table, table, rank=2, iterations=2, reg=0.1)
    fit(layout=Layout(2, 2, longest_item=10)).items.assert_close(fit(layout=Layout(1, 1)).items)
