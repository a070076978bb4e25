from mfspark import ALS
from mfspark.evaluation import tune


def test_trials_and_early_stopping_leave_no_tables_behind(spark, ratings):
    def held():
        return set(spark.sparkContext._jsc.getPersistentRDDs().keys())

    ratings.count()
    before, als = held(), ALS(rank=2, iterations=1, implicit=True, engine="cluster", patience=1)
    tune(als, ratings, {"reg": [0.1, 1]}, validation=ratings.limit(50))
    assert held() <= before
