"""Warm starts and snapshots, for every kind of model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from mfspark.blocks.cutting import Layout
from mfspark.blocks.messages import Message
from mfspark.engines import wire
from mfspark.engines.memory import MemoryEngine
from tests.support import dated, fit_table, planted

KINDS = {
    "learned": {},
    "fixed": {"reg": 0.05},
    "implicit": {"implicit": True},
    "static, non-negative": {"biases": "static", "nonnegative": True, "reg": 0.05},
    "history": {"history": "both"},
    "history, fixed": {"history": "user", "reg": 0.05},
    "temporal": {"temporal": True},
    "sgd": {"algorithm": "sgd"},
}
TABLE = dated(60, 40, 1500)[0]
every_kind = pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)


class Killed(Exception):
    pass


class Bytes:
    """A shelf that keeps only what a table could, and dies after some iterations."""

    def __init__(self, lives):
        self.lives, self.kept, self.engine = lives, None, MemoryEngine(1)

    def due(self):
        return True

    def put(self, snapshot, mail):
        head = list(wire.encode([Message(0, "head", snapshot)], 0, 1))
        self.kept, self.lives = (head, list(map(self.engine.rows_of, mail))), self.lives - 1
        if not self.lives:
            raise Killed

    def take(self):
        return self.kept and (
            next(wire.decode(self.kept[0])).body,
            list(map(self.engine.mail_of, self.kept[1])),
        )


@every_kind
@pytest.mark.parametrize("more", [{}, {"patience": 2}, {"layout": Layout(2, 3, 28, 14)}])
@pytest.mark.parametrize("lives", [1, 4])
def test_a_resumed_fit_gives_the_same_model(settings, more, lives):
    if "algorithm" in settings and "layout" in more:
        more = {"layout": Layout(3, 3)}
    given = {"rank": 3, "iterations": 4 if "patience" not in more else 9} | settings | more
    tables, shelf = (TABLE[:1300], TABLE[1300:]), Bytes(lives)
    whole = fit_table(*tables, **given)
    shelf.lives = min(lives, len(whole.log))
    with pytest.raises(Killed):
        fit_table(*tables, keeper=shelf, **given)
    resumed = fit_table(*tables, keeper=shelf, **given)
    assert -shelf.lives == len(whole.log) - min(lives, len(whole.log))
    assert resumed.user_table == whole.user_table
    assert resumed.item_table == whole.item_table
    assert (resumed.priors, resumed.kept) == (whole.priors, whole.kept)
    assert [entry.objective for entry in resumed.log] == [entry.objective for entry in whole.log]


@every_kind
def test_a_warm_start_on_the_same_data_goes_on_where_it_stopped(settings):
    cold = fit_table(TABLE, rank=3, iterations=12, **settings)
    warm = fit_table(TABLE, rank=3, iterations=2, warm=cold, layout=Layout(3, 3), **settings)
    slack = 1.1 if settings.keys() & {"temporal", "algorithm"} else 1.001
    assert warm.log[-1].objective < slack * cold.log[-1].objective
    assert warm.log[0].objective < cold.log[0].objective


def test_a_warm_start_matches_by_id_as_ids_come_and_go():
    table = planted(noise=0.1)

    def between(users, items):
        chosen = (pc.is_in(table[n], pa.array(r)) for n, r in (("user", users), ("item", items)))
        return table.filter(pc.and_(*chosen))

    yesterday = fit_table(between(range(110), range(75)), rank=3)
    today = between(range(10, 120), range(5, 80))
    cold, warm = fit_table(today, rank=3), fit_table(today, rank=3, iterations=3, warm=yesterday)
    assert (warm.users.ids, warm.items.ids) == (cold.users.ids, cold.items.ids)
    assert warm.log[-1].objective < 1.01 * cold.log[-1].objective < cold.log[2].objective


def test_an_island_of_new_users_and_items_is_learned_too():
    table = planted()
    ids = {name: pc.add(table[name], 1000) for name in ("user", "item")}
    both = pa.concat_tables([table, pa.table(ids | {"value": table["value"]})])
    start = fit_table(table, rank=3, reg=0.01)
    warm = fit_table(both, rank=3, reg=0.01, warm=start)
    assert warm.log[-1].rmse < 2 * start.log[-1].rmse
    assert np.abs(warm.users.factors).sum(axis=1).all()


@pytest.mark.parametrize("biases", [("static", "learned"), ("learned", "static")])
def test_a_warm_start_may_change_the_kind_of_biases(biases):
    start, cold = (fit_table(TABLE, rank=3, history="user", biases=kind) for kind in biases)
    warm = fit_table(TABLE, rank=3, history="user", biases=biases[1], iterations=6, warm=start)
    assert warm.log[-1].objective < 1.01 * cold.log[-1].objective
