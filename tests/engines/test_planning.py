import math

import pytest

from mfspark.engines.planning import IDLE_WORKER_BYTES, MB, Resources, Shape, choose, plan_layout
from mfspark.errors import SettingError
from mfspark.settings import ALSSettings

SETTINGS = ALSSettings(rank=64, iterations=10)
SMALL, LARGE = Shape(100_000, 1_000, 1_700, 64), Shape(17_400_000, 138_000, 27_000, 64)
BILLION = Shape(10**9, 20_000_000, 1_000_000, 64)


def test_small_data_gets_one_block_and_large_data_fills_the_cores():
    assert plan_layout(SMALL, SETTINGS, 64).blocks == 1
    assert plan_layout(LARGE, SETTINGS, 16).blocks == 16


@pytest.mark.parametrize(
    "shape", [LARGE, BILLION, Shape(5 * 10**10, 5 * 10**8, 10**7, 16)], ids=str
)
@pytest.mark.parametrize("budget", [1024, 4096])
def test_blocks_fit_the_budget(shape, budget):
    layout = plan_layout(shape, ALSSettings(worker_memory_mb=budget), 8)
    room = budget * MB - IDLE_WORKER_BYTES
    assert shape.user_block_bytes(layout.user_blocks) <= room
    assert shape.item_block_bytes(layout.item_blocks) <= room


def test_rows_are_split_only_where_the_other_side_outgrows_a_worker():
    assert plan_layout(LARGE, SETTINGS, 2).longest_item == math.inf
    layout = plan_layout(BILLION, SETTINGS, 64)
    assert layout.longest_user == math.inf
    assert layout.longest_item * layout.user_blocks * 256 < 200 * MB


def test_data_beyond_the_block_limit_is_refused():
    with pytest.raises(SettingError, match="worker_memory_mb"):
        plan_layout(Shape(10**13, 10**10, 10**9, 64), SETTINGS, 8)


@pytest.mark.parametrize(
    ("shape", "resources", "engine", "reason"),
    [
        (SMALL, Resources(400, 4, 8000 * MB, 500 * MB), "memory", "fits"),
        (LARGE, Resources(2, 2, 8000 * MB, 500 * MB), "memory", "fits"),
        (LARGE, Resources(2, 2, 500 * MB, 500 * MB), "cluster", "can spare"),
        (LARGE, Resources(2, 2, 8000 * MB, 100 * MB), "cluster", "JVM"),
        (LARGE, Resources(64, 1, 8000 * MB, 500 * MB), "cluster", "faster"),
        (BILLION, Resources(2, 2, 8000 * MB, 500 * MB), "cluster", "can spare"),
    ],
)
def test_auto_takes_the_memory_engine_only_if_it_is_safe_and_faster(
    shape, resources, engine, reason
):
    plan = choose(shape, 9 * shape.ratings, SETTINGS, resources)
    assert plan.engine == engine
    assert reason in plan.reason
