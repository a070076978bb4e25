import uuid

import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks import ids
from tests.support import fit_table


@pytest.mark.parametrize(
    "given",
    [
        pa.array([2**53, 2**53 + 1, 2**63 - 1, -(2**63), -1, 0]),
        pa.array([-128, 127, 0], pa.int8()),
        pa.array(["007", "7", "Aa", "BB", "aa", "é", "7 ", "🎧"]),
        pa.array(
            [
                str(uuid.UUID(int=n * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128))
                for n in range(200_000)
            ]
        ),
    ],
    ids=["long", "byte", "text", "uuids"],
)
def test_ids_stay_distinct_and_unchanged(given):
    table = pa.table({"user": given, "item": given, "value": np.ones(len(given))})
    fit = fit_table(table, rank=1, iterations=1)
    assert fit.users.ids == fit.items.ids == sorted(given.to_pylist())
    assert fit.user_table["id"].type == given.type
    assert all(user == item for user, item, _ in fit.history())


@pytest.mark.parametrize("blocks", [2, 7, 64])
@pytest.mark.parametrize("kind", [pa.int64(), pa.string()], ids=str)
def test_multiples_of_the_block_count_spread_evenly(blocks, kind):
    hashes = ids.hash_ids(pa.array(np.arange(1000 * blocks) * blocks).cast(kind))
    sizes = np.bincount(ids.blocks_of(hashes, blocks))
    assert len(sizes) == blocks
    assert abs(sizes - 1000).max() < 150


def test_a_hash_depends_on_the_id_alone():
    texts = pa.array(["a", "bb", "ccc"])
    assert ids.hash_ids(texts[1:]).tolist() == ids.hash_ids(texts)[1:].tolist()
    assert ids.hash_ids(pa.array([-5], pa.int8())) == ids.hash_ids(pa.array([-5], pa.int64()))


@pytest.mark.parametrize("count", [0, 900, 300_000])
def test_merged_sketches_count_distinct_ids(count):
    hashes = ids.hash_ids(pa.array(np.arange(count)))
    halves = ids.sketch(hashes[: 2 * count // 3]), ids.sketch(hashes[count // 3 :])
    assert ids.distinct_count(ids.sketch(*halves)) == pytest.approx(count, rel=0.1)


@pytest.mark.parametrize("size", [50, 100_000])
def test_compact(size):
    indices = np.random.default_rng(0).integers(size, size=40).astype(np.uint32)
    used, renumbered = ids.compact(indices, size)
    assert used.tolist() == sorted(set(indices))
    assert used[renumbered].tolist() == indices.tolist()
