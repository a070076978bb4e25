import numpy as np
import pytest
from chispa import assert_df_equality

from mfspark import InputError, SettingError
from mfspark.compat import to_arrow
from mfspark.evaluation import folds, split
from tests.support import dated, frame_of


@pytest.fixture(scope="module")
def rows(spark):
    return frame_of(spark, dated(60, 40, 1000)[0]).cache()


def pairs(frame):
    return {(int(row.user_id), int(row.item_id)) for row in frame.collect()}


@pytest.mark.parametrize(("by", "held_out"), [("hash", 200), ("time", 200), ("last", 60)])
def test_a_split_is_disjoint_complete_and_repeatable(rows, by, held_out):
    train, test = split(rows, by=by)
    assert_df_equality(train.union(test), rows, ignore_row_order=True)
    assert len(pairs(test)) == pytest.approx(held_out, abs=40 if by == "hash" else 0)
    as_text = rows.repartition(3).withColumn("user_id", rows.user_id.cast("string"))
    assert pairs(split(as_text, by=by)[1]) == pairs(test)


def test_the_seed_changes_a_hash_split(rows):
    assert len(pairs(split(rows, seed=1)[1]) & pairs(split(rows)[1])) < 70


def test_time_splits_hold_out_the_future(rows):
    times = np.sort(to_arrow(rows)["time"])
    assert split(rows, by="time", test_share=0.1)[1].agg({"time": "min"}).first()[0] == times[900]
    later = split(rows, by="time", cutoff="2020-01-01")[1]
    assert later.count() == (times >= 1_577_836_800).sum()


def test_last_leaves_every_user_something_to_train_on(spark):
    table = [(1, 1, 10), (1, 2, 30), (1, 3, 20), (1, 4, None), (2, 1, 10), (2, 2, 20)]
    table += [(3, item, 10) for item in range(5)]
    test = pairs(
        split(spark.createDataFrame(table, ["user_id", "item_id", "ts"]), by="last", last=2)[1]
    )
    assert sorted(user for user, _ in test) == [1, 1, 3, 3]
    assert {(1, 2), (1, 3)} <= test


def test_folds_hold_out_each_row_once(rows):
    parts = folds(rows, 3)
    tests = [pairs(test) for _, test in parts]
    assert sum(map(len, tests)) == len(set.union(*tests)) == 1000
    assert min(map(len, tests)) > 280
    assert pairs(parts[0][0]) == tests[1] | tests[2]


def test_bad_calls(rows):
    with pytest.raises(InputError, match="no time column.*by hash"):
        split(rows.drop("time"), by="last")
    with pytest.raises(SettingError, match="Set by to 'time'"):
        split(rows, cutoff="2020-01-01")
    with pytest.raises(SettingError, match="test_share cannot be 20"):
        split(rows, test_share=20)
    with pytest.raises(SettingError, match="k cannot be 1"):
        folds(rows, 1)


def test_a_part_is_split_again_only_with_another_seed(rows):
    train, test = split(rows)
    for again in lambda: split(train, test_share=0.3), lambda: folds(train), lambda: split(test):
        with pytest.raises(InputError, match="another seed"):
            again()
    assert split(train, seed=1)[1].count() == pytest.approx(160, abs=40)


@pytest.mark.parametrize("by", ["time", "last"])
def test_ties_never_take_all_the_rows(spark, by):
    with pytest.raises(InputError, match="leaves no"):
        split(spark.createDataFrame([(1, 1, 5)] * 3, ["user_id", "item_id", "ts"]), by=by)


def test_a_cutoff_is_read_as_the_times_are(rows):
    with pytest.raises(SettingError, match="cutoff cannot be '20200101'"):
        split(rows, by="time", cutoff="20200101")
    spelled = split(rows, by="time", cutoff="01/02/2020", time_format="dd/MM/yyyy")[1]
    assert pairs(spelled) == pairs(split(rows, by="time", cutoff="2020-02-01")[1])
