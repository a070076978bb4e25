"""Small data sets, and training without a JVM."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyspark
import pytest

import mfspark
from mfspark import staging
from mfspark.blocks.chunks import HELD_OUT, TRAINING, VIEWED, pack
from mfspark.blocks.cutting import Layout
from mfspark.blocks.known import offer
from mfspark.compat import from_arrow, to_arrow
from mfspark.engines.memory import MemoryEngine
from mfspark.settings import ALGORITHMS, TrainingSettings
from mfspark.tables import Contents, Priors
from mfspark.training import loop
from mfspark.training.cut import Stored, cut
from mfspark.training.export import export
from tests.reference.predicting import deviation

ROOT = Path(__file__).parents[1]
UNVERIFIED = "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"  # a JVM loads faster
# On tiny data, much of a JVM's time would go to compiling, and to collecting as it grows.
QUICK_JVM = (
    f"{UNVERIFIED} -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC "
    "-XX:NewSize=300m -XX:MetaspaceSize=512m"
)
SPARK_ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_HOME": str(Path(pyspark.__file__).parent),
}


def extended(*case):
    """A slow case of a test whose other cases are in `make test`."""
    return pytest.param(*case, marks=pytest.mark.extended)


def random_ratings(users=30, items=20, count=250, seed=0, values=(1, 2, 3, 4, 5), weights=False):
    """Distinct pairs, in the columns that training reads."""
    random = np.random.default_rng(seed)
    user, item = np.divmod(random.choice(users * items, count, replace=False), items)
    columns = {"user": user, "item": item, "value": random.choice(values, count).astype(float)}
    if weights:
        columns["weight"] = random.uniform(0.2, 3, count).astype(np.float32)
    return pa.table(columns)


def planted(rank=3, noise=0.0, users=120, items=80, count=4000):
    random = np.random.default_rng(1)
    table = random_ratings(users, items, count)
    user, item = table["user"].to_numpy(), table["item"].to_numpy()
    truth = random.normal(size=(users, rank)) @ random.normal(size=(rank, items))
    truth += 3 + random.normal(size=(users, 1)) + random.normal(size=items)
    return table.set_column(2, "value", pa.array(random.normal(truth[user, item], noise)))


def dated(users=200, items=60, count=8000, noise=0.2):
    """Ratings with every time effect planted, and those effects."""
    random, table = np.random.default_rng(2), random_ratings(users, items, count)
    user, item = table["user"].to_numpy(), table["item"].to_numpy()
    visit = random.integers(8, size=count)
    day = random.integers(18_000, 18_900, size=(users, 8))[user, visit]
    lag = day - (np.bincount(user, day) / np.bincount(user))[user]
    share = deviation(lag)
    tastes, drift = random.normal(size=(2, users, 2)) * np.array([0.6, 0.4])[:, None, None]
    traits = random.normal(size=(items, 2))
    effects = {
        "drift": drift @ traits.T,
        "bias_drift": random.normal(0, 0.4, users),
        "bins": random.normal(0, 0.4, (items, 30)),
        "days": random.normal(0, 0.4, (users, 8))[user, visit],
    }
    value = 3 + (tastes @ traits.T)[user, item] + effects["days"]
    value += share * (effects["drift"][user, item] + effects["bias_drift"][user])
    value += effects["bins"][item, (day - day.min()) * 30 // (np.ptp(day) + 1)]
    table = table.set_column(2, "value", pa.array(random.normal(value, noise)))
    return table.append_column("time", pa.array((day + random.random(count)) * 86_400)), effects


def table_of(rows, *more):
    return pa.table(list(zip(*rows, strict=True)), names=["user", "item", "value", *more])


def frame_of(spark, table):
    return from_arrow(spark, table).withColumnsRenamed({"user": "user_id", "item": "item_id"})


@dataclass
class Side:
    ids: list
    factors: np.ndarray
    biases: np.ndarray

    @staticmethod
    def of(table):
        table = (table if isinstance(table, pa.Table) else to_arrow(table)).sort_by("id")
        factors = np.array(table["factors"].to_pylist(), np.float64)
        return Side(table["id"].to_pylist(), factors, table["bias"].to_numpy().astype(np.float64))

    def assert_close(self, other, tolerance=2e-3):
        assert self.ids == other.ids
        np.testing.assert_allclose(self.factors, other.factors, atol=tolerance)
        np.testing.assert_allclose(self.biases, other.biases, atol=tolerance)


@dataclass
class Fit:
    users: Side
    items: Side
    settings: TrainingSettings
    log: list
    kept: int
    user_table: pa.Table
    item_table: pa.Table
    priors: Priors

    def history(self):
        """(user, item, value) for each rating that was trained on."""
        item = dict(zip(*self.item_table.select(["code", "id"]).to_pydict().values(), strict=True))
        return sorted(
            (row["id"], item[code], value)
            for row in self.user_table.to_pylist()
            for code, value in zip(row["items"], row["values"], strict=True)
        )


def cut_table(table, settings, held_out=None, views=None, layout=None, engine=None):
    layout, engine = layout or Layout(2, 2), engine or MemoryEngine(2)
    parts = [(table[: len(table) // 2], TRAINING), (table[len(table) // 2 :], TRAINING)]
    parts += [(part, kind) for part, kind in ((held_out, HELD_OUT), (views, VIEWED)) if part]
    chunks = MemoryEngine.post(
        message
        for part, kind in parts
        for message in pack(part.to_batches(), layout.user_blocks, kind)
    )
    return engine, cut(engine, chunks, layout, settings.model)


def fit_table(
    table,
    held_out=None,
    layout=None,
    engine=None,
    views=None,
    algorithm="als",
    warm=None,
    keeper=None,
    **given,
):
    settings = ALGORITHMS[algorithm](progress=False, **given)
    settings = settings.resolved(has_times="time" in table.column_names)
    engine, blocks = cut_table(table, settings, held_out, views, layout, engine)
    if warm:
        restored = ["id", *staging.RESTORED]
        sizes = blocks.layout.user_blocks, blocks.layout.item_blocks
        offers = [
            engine.post(
                offer(
                    rows.select([n for n in restored if n in rows.column_names]).to_batches(),
                    size,
                    False,
                )
            )
            for rows, size in zip((warm.user_table, warm.item_table), sizes, strict=True)
        ]
        warm = Stored.matched(engine, blocks, offers, warm.priors)
    with loop.train(engine, blocks, settings, None, warm, keeper) as trained:
        model, types = settings.model, (table["user"].type, table["item"].type)
        sides, weighted = len(model.history_sides), "weight" in table.column_names
        contents = Contents(not model.implicit, model.temporal, sides, weighted, model.temporal)
        rows = [blocks[side].total.trained for side in (0, 1)]
        users, items = export(
            engine, blocks, trained.objective, trained.state, types, contents, rows
        )
    return Fit(
        Side.of(users),
        Side.of(items),
        settings,
        trained.log,
        trained.state.number,
        users,
        items,
        trained.priors,
    )


def statuses(spark, location):
    return {row.version: row.status for row in mfspark.versions(spark, location).collect()}


def run(*arguments, check=True, cwd=ROOT, **environment):
    done = subprocess.run(
        list(map(str, arguments)),
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr[-5000:]
    return done


def spark_submit(*arguments, **options):
    script = Path(pyspark.__file__).parent / "bin/spark-submit"
    quiet = "--conf", "spark.ui.enabled=false"
    return run(script, *quiet, *arguments, **SPARK_ENVIRONMENT | options)
