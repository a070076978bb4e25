import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import mfspark
from mfspark import InputError, SettingError, report
from mfspark.cli import main
from mfspark.report import page, people, playgrounds, sampling
from mfspark.report.scene import DRAWN_ITEMS, Entry, Focus, Scene, label
from mfspark.settings import Colouring, Columns
from tests.support import dated, frame_of


def data_of(text):
    return json.loads(re.search(r'id="data">(.*?)</script>', text)[1])


def lists_of(data):
    labels = data["labels"]
    return {labels[user["point"]]: user for user in data["foci"][data["items"] :]}, labels


def test_real_users_get_the_model_s_own_lists_and_reasons(explicit_model, table, monkeypatch):
    monkeypatch.setattr(sampling, "DRAWN_ITEMS", 3)
    monkeypatch.setattr(people, "MOST_USERS", 1)
    text = report.html(explicit_model, real_users=True)
    users, labels = lists_of(data_of(text))
    ((name, user),) = users.items()
    best = explicit_model.recommend(10).where(f"user_id = {name}")
    expected = [(str(row.item_id), f"{row.score:.2f}") for row in best.sort("rank").collect()]
    assert [(labels[point], score) for point, score, _ in user["best"]] == expected
    notes = {labels[point]: note for point, _, note in user["best"]}
    parts = explicit_model.explain(best, 1).where("part = 'item' AND contribution > 0").collect()
    assert parts
    for row in parts:
        assert notes[str(row.item_id)].startswith(
            f"{row.contribution:+#.2g} from {row.past_item_id}"
        )
    rated = {str(r["item"]): r["value"] for r in table.to_pylist() if str(r["user"]) == name}
    assert user["past_count"] == len(rated)
    assert {labels[p]: float(value) for p, value, _ in user["past"]}.items() <= rated.items()
    assert "A sample of" in text
    assert "holds users' ids and histories" in text


def test_a_user_known_only_from_views_has_a_list_with_no_reasons(spark, ratings):
    views = spark.createDataFrame([(99, 1), (99, 2)], "user_id long, item_id long")
    model = mfspark.ALS(rank=2, iterations=1, history="both").fit(ratings, views=views)
    users, _ = lists_of(data_of(report.html(model, users=views.select("user_id"))))
    assert [" from " in note for _, _, note in users["99"]["best"]] == [False] * 10


@pytest.mark.parametrize(
    "settings", [dict(implicit=True, keep_history=False), dict(temporal=True, history="both")]
)
def test_by_default_users_are_made_up(spark, settings):
    rows = frame_of(spark, dated(30, 40, 400)[0]).withColumn("weight", F.lit(2.0))
    rows = rows.withColumn("user_id", F.concat(F.lit("secret"), "user_id"))
    model = mfspark.ALS(rank=3, iterations=3, **settings).fit(rows, weight_col="weight")
    text = report.html(model)
    users, _ = lists_of(data_of(text))
    assert "secret" not in text.replace(page.get_plotlyjs(), "")
    assert len(users) > 3
    for name, user in users.items():
        assert name.startswith("A fan of")
        assert len({entry[0] for entry in user["best"] + user["past"]}) == 16
        assert any(" from " in note for _, _, note in user["best"])
    assert list(model.info.seconds) == ["read", "cut", "train", "export"]


def test_a_model_without_priors_has_a_report_with_no_users(spark):
    model = mfspark.load(spark, Path(__file__).parents[1] / "store/format_1/model")
    data = data_of(report.html(model))
    assert len(data["foci"]) == data["items"] == model.info.counts.items


def test_figures_and_the_summary_are_one_call_each(spark, implicit_model):
    titles = [(0, "Twin", ["Drama|War", "Noir"]), (1, "Twin", None), (2, "<b>", ["Drama"])]
    titles = spark.createDataFrame(titles, ["id", "title", "kind"])
    drawn = report.space(implicit_model, titles, dimensions=2, item=2, colour_col="kind")
    traces = {trace.meta or trace.name: trace.hovertext for trace in drawn.data}
    near = implicit_model.similar_items(10).where("item_id = 2").sort("rank").collect()
    names = {0: "Twin (0)", 1: "Twin (1)"}
    assert traces["best"] == tuple(names.get(row[1], str(row[1])) for row in near)
    assert (traces["centre"], set(traces["Drama"])) == (("&lt;b&gt;",), {"&lt;b&gt;", "Twin (0)"})
    assert report.curves(implicit_model).data[0].x == (1, 2, 3)
    assert report.timing(implicit_model).data[0].x == tuple(implicit_model.info.seconds.values())
    assert "<th>Interactions</th><td>500</td>" in implicit_model._repr_html_()
    for unknown in dict(user="nobody"), dict(item=99):
        with pytest.raises(InputError, match="The model"):
            report.space(implicit_model, **unknown)
    with pytest.raises(SettingError, match="Give titles too"):
        report.space(implicit_model, colour_col="kind")
    with pytest.raises(InputError, match="colour_col"):
        report.space(implicit_model, titles, colour_col="genre")
    with pytest.raises(SettingError, match="not a DataFrame"):
        report.html(titles)


@pytest.mark.parametrize("output", ["ratings.csv", "s3://bucket/r.html", "dbfs:/r.html"])
def test_the_output_is_a_local_page(output):
    with pytest.raises(SystemExit, match="local file that ends in .html"):
        main(["report", "--model", "none", "--output", output])


def test_the_explorer_does_not_ignore_flags_for_a_file():
    with pytest.raises(SystemExit, match="Give --input too"):
        main(["explore", "--user-col", "who"])


@pytest.mark.parametrize("filler", ["<", "&", '"', "'", "$", "語"])
def test_the_fullest_page_stays_under_10_mb(explicit_model, filler):
    random, users = np.random.default_rng(0), people.MOST_USERS
    count = DRAWN_ITEMS + users * (2 * people.LISTED + people.PAST_SHOWN)
    long, zeros = label(filler * 4096), np.zeros(count, np.float32)
    factors = pa.array(random.normal(size=(count, 4)).tolist(), pa.list_(pa.float32()))
    items = pa.table(dict(id=range(count), factors=factors, bias=zeros, popularity=zeros))
    scene = Scene(
        random.normal(size=(count + users, 3)), [long] * (count + users), zeros, None, zeros
    )
    user = Focus(count, [Entry(count - 1, "4.25", 2 * long)] * 10, [Entry(count - 1, "5")] * 20)
    text = page.render(
        explicit_model.info, None, None, sampling.Sample(scene, items, [user] * users), True
    )
    assert len(text.encode()) < 10**7


def test_the_explorer_samples_whole_users_and_refuses_bad_values(ratings, table, monkeypatch):
    monkeypatch.setattr(playgrounds, "SAMPLED_ROWS", 200)
    data = playgrounds.sampled(ratings, False, Columns(), None, Colouring())
    own = pa.concat_tables([data.training, data.held_out])["user"].to_pandas().value_counts()
    assert own.sum() == 200
    assert (own != table["user"].to_pandas().value_counts()[own.index]).sum() <= 1
    with pytest.raises(InputError, match="not finite numbers"):
        playgrounds.sampled(
            ratings.withColumn("value", F.lit(1e30)), False, Columns(), None, Colouring()
        )
