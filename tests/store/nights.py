"""A night's publishing, and a reader that checks what it is served meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor

import mfspark

_TABLES = ["in user_factors", "after history", "in versions", "after versions"]
STEPS = {
    "parquet": [*_TABLES, "in rows", "after rows", "in lists"],
    "delta": [*_TABLES, "in lists"],
}
RANKS = {2: "old", 3: "new"}  # a night's lists are as long as its model's rank


def publish(spark, folder, place, format, night="new"):
    mfspark.load(spark, folder / night).save(place / "model", format, run_id=night)
    model = mfspark.load(spark, place / "model")
    model.write_lists(model.recommend(model.info.settings["rank"]), place / "top")


class Reader:
    """Loops over the places while its `with` block runs, and then fails if any read did."""

    def __init__(self, spark, folder, places):
        self._spark, self._places, self._done = spark, places, threading.Event()
        self._items = {
            night: sorted(mfspark.load(spark, folder / night).item_factors.collect())
            for night in RANKS.values()
        }

    def nights(self, place):
        """Which night's model and lists are served; each must be whole."""
        model = mfspark.load(self._spark, place / "model")
        rank = model.info.settings["rank"]
        assert sorted(model.item_factors.collect()) == self._items[RANKS[rank]]
        assert [len(row.factors) for row in model.user_factors.collect()] == [rank] * 40
        lists = mfspark.read_lists(self._spark, place / "top")
        ((_, rows),) = lists.groupBy("model_version").count().collect()
        return f"{RANKS[rank]}/{RANKS[rows / 40]}"

    def _loop(self):
        while not self._done.is_set():
            for place in self._places:
                self.nights(place)
                if self._done.wait(2):
                    break

    def __enter__(self):
        self._running = ThreadPoolExecutor(1).submit(self._loop)
        return self

    def __exit__(self, *_):
        self._done.set()
        self._running.result()
