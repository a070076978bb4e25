import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from mfspark.blocks.messages import Message
from mfspark.blocks.vectors import Vectors
from mfspark.compat import from_arrow
from mfspark.engines import tasks, wire


def rows_of(messages, sender=0):
    return pa.Table.from_batches(wire.encode(messages, sender, 4))


def test_messages_survive_in_any_order_of_small_pieces():
    large = np.random.default_rng(0).random(700_001)
    body = {"large": large, "empty": np.empty(0), "ids": pa.array(["a" * 300_000, "b"])}
    rows = pa.concat_tables([rows_of([Message(3, "x", body)], sender) for sender in (0, 1)])
    assert max(len(piece.as_py()) for piece in rows["data"]) == wire.PIECE_BYTES

    shuffled = rows.take(np.random.default_rng(0).permutation(len(rows))).to_batches(7)
    received = sorted(wire.decode(shuffled), key=lambda message: message.sender)
    assert [(m.to, m.topic, m.sender) for m in received] == [(3, "x", 0), (3, "x", 1)]
    for message in received:
        np.testing.assert_equal(message.body, body)


def test_a_missing_piece_is_an_error():
    rows = rows_of([Message(0, "x", np.zeros(100_000))])
    with pytest.raises(LookupError, match="in part"):
        list(wire.decode(rows[:-1].to_batches()))


def test_only_the_routed_lanes_and_rows_travel():
    matrix = np.arange(64, dtype=np.float32).reshape(4, 16)
    rows = rows_of([Message(0, "x", Vectors(matrix, 3, np.array([1, 3], np.uint32)))])
    (message,) = wire.decode(rows.to_batches())
    np.testing.assert_array_equal(message.body.matrix, matrix[[1, 3], :3])


def test_blocks_that_share_a_partition_are_kept_apart():
    def add(block, inbox):
        yield Message(block, "sum", sum(message.body for message in inbox.each("x")))

    rows = rows_of([Message(n % 3, "x", n) for n in range(9)])
    sums = wire.decode(tasks.exchange(add, 4, rows.to_batches()))
    assert {message.to: message.body for message in sums} == {0: 9, 1: 12, 2: 15}


@pytest.mark.parametrize("partitions", [2, 7, 1000])
def test_each_block_s_key_lands_in_its_own_partition(spark, partitions):
    keys = from_arrow(spark, pa.table({"key": pa.array(wire.partition_keys(partitions), "int32")}))
    landed = keys.select(F.pmod(F.hash("key"), F.lit(partitions))).collect()
    assert [row[0] for row in landed] == list(range(partitions))


@pytest.mark.parametrize("payload", [os.getcwd, Path, np.load, wire.decode])
def test_stored_messages_cannot_name_code(payload):
    with pytest.raises(pickle.UnpicklingError, match="may not hold"):
        list(wire.decode(wire.encode([Message(0, "topic", payload)], 0, 1)))
