import pytest
from chispa import assert_df_equality

import mfspark
from mfspark import InputError, SettingError, weigh_events
from mfspark.cli import main

DAY = 86_400
LOG = [
    (1, 1, "View", 20_000 * DAY),
    (1, 2, "buy ", 19_990 * DAY),
    (2, 1, "buy", 19_980 * DAY),
    (2, 1, "view", None),
    (2, 3, "hover", 20_000 * DAY),
    (3, 2, None, 20_000 * DAY),
]
WEIGHTS = {"view": 1, "BUY": 8, "hover": 0}


@pytest.fixture(scope="module")
def log(spark):
    return spark.createDataFrame(LOG, "user long, item long, action string, ts long")


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"event_weights": WEIGHTS}, [1, 8, 8, 1, None, None]),
        ({"half_life_days": 10}, [1, 0.5, 0.25, None, 1, 1]),
        ({"event_weights": "view=1, buy=8,hover=0", "half_life_days": 10}, [1, 4, 2] + [None] * 3),
    ],
)
def test_types_and_ages_set_the_values(log, options, values):
    assert [row.value for row in weigh_events(log, **options).collect()] == values


def test_minimum_counts_are_of_distinct_partners_items_first(spark, log):
    found = weigh_events(log, min_item_count=2, min_user_count=2).drop("time")
    expected = spark.createDataFrame([(1, 1), (1, 2)], "user_id long, item_id long")
    assert_df_equality(found, expected, ignore_row_order=True)


def test_mistakes(log):
    with pytest.raises(InputError, match="'action'.*without a weight.*hover"):
        weigh_events(log, event_weights={"view": 1, "buy": 2})
    with pytest.raises(SettingError, match="view=1,buy=5"):
        weigh_events(log, event_weights="view")
    with pytest.raises(InputError, match="no event column.*--event-col"):
        weigh_events(log.drop("action"), event_weights=WEIGHTS)
    with pytest.raises(InputError, match="no time column"):
        weigh_events(log.drop("ts"), half_life_days=1)
    with pytest.raises(InputError, match="spreadsheet serials"):
        weigh_events(log.withColumn("ts", log.user + 45_000), half_life_days=1)
    with pytest.raises(InputError, match="in the future, up to 2099"):
        weigh_events(log.withColumn("ts", log.user + 4_080_000_000), half_life_days=1)


def test_a_job_weighs_events_and_adds_titles(spark, tmp_path, log):
    log.write.parquet(str(tmp_path / "log"))
    (tmp_path / "job.toml").write_text("implicit = true\n[event_weights]\nview=1\nbuy=8\nhover=0")
    (tmp_path / "titles").write_bytes("1::Amélie::x\n1::Zed::x\n".encode("latin-1"))
    model, top = ["--model", f"{tmp_path}/model"], f"{tmp_path}/top"
    job = ["--input", f"{tmp_path}/log", "--conf", f"{tmp_path}/job.toml", "--format", "parquet"]
    main(["train", *model, *job, "--rank", "2", "--half-life-days", "10"])
    loaded = mfspark.load(spark, model[1])
    assert sorted(v for row in loaded.tables.history.collect() for v in row["values"]) == [1, 2, 4]
    assert (loaded.info.counts.skipped, loaded.info.user_col) == (3, "user")

    titles = ["--titles", f"{tmp_path}/titles", "--encoding", "ISO-8859-1"]
    main(["similar", *model, "--output", top, *titles])
    found = spark.read.parquet(top).sort("item_id").select("title", "similar_title").collect()
    assert list(map(tuple, found)) == [("Amélie", None), (None, "Amélie")]
