"""The main job on real data sets, which MFSPARK_DATA locates."""

import numpy as np
import pytest
from pyspark.sql import functions as F

import mfspark
from benchmarks.public import among_negatives
from mfspark.cli import main
from tests.support import ROOT

pytestmark = pytest.mark.extended


def train(spark, tmp_path, source, *flags):
    job = ["train", "--input", source, "--model", tmp_path / "model", "--format", "parquet"]
    main(list(map(str, [*job, *flags])))
    return mfspark.load(spark, tmp_path / "model")


@pytest.mark.parametrize(
    ("file", "rows", "columns"),
    [
        ("ml-100k/u.data", 100_000, 4),
        ("netflix-sample/ratings.txt", 108_870, 4),
        ("ml-latest-small/ratings.csv", 100_836, 4),
        ("movietweetings-100k/ratings.dat", 100_000, 4),
    ],
)
def test_files_load_whole_without_options(spark, public_data, file, rows, columns):
    frame = mfspark.read_interactions(spark, public_data / file)
    assert (frame.dropna().count(), len(frame.columns)) == (rows, columns)


def test_ml_1m_rmse(spark, public_data, tmp_path):
    lines = np.array((public_data / "ml-1m/ratings.dat").read_text().splitlines())
    held_out = np.random.default_rng(0).random(len(lines)) < 0.2
    for name, part in ("train", lines[~held_out]), ("test", lines[held_out]):
        (tmp_path / name).write_text("\n".join(part))
    model = train(spark, tmp_path, tmp_path / "train", "--validation", tmp_path / "test")
    scored = model.predict(mfspark.read_interactions(spark, tmp_path / "test"))
    rmse = scored.agg(F.expr("sqrt(avg(pow(prediction - value, 2)))")).first()[0]
    assert rmse <= 0.844
    assert rmse == pytest.approx(model.info.log[-1].validation_rmse, abs=1e-4)
    assert model.recommend(10).count() == 60_400


@pytest.mark.parametrize(
    ("file", "rows", "skipped"),
    [
        ("lastfm-2k/user_artists.dat", 92_834, 0),
        ("online-retail/online_retail.csv.gz", 541_909, 135_080),
    ],
)
def test_implicit_data_trains_and_recommends(spark, public_data, tmp_path, file, rows, skipped):
    model = train(spark, tmp_path, public_data / file, "--implicit")
    counts, best = model.info.counts, model.recommend(10).cache()
    assert (counts.ratings + counts.duplicates, counts.skipped) == (rows - skipped, skipped)
    assert best.where("NOT isnan(score)").count() == 10 * counts.users
    seen = mfspark.read_interactions(spark, public_data / file)
    assert best.join(seen, ["user_id", "item_id"]).count() == 0


def test_ncf_hit_rate_and_ndcg(spark, public_data, tmp_path):
    folder = public_data / "ncf-ml-1m"
    model = train(
        spark, tmp_path, folder / "ml-1m.train.rating", "--conf", ROOT / "conf/rendle.toml"
    )
    hit_rate, ndcg = among_negatives(model)
    assert hit_rate >= 0.715
    assert ndcg >= 0.440
