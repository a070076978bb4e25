"""Commands in the shared session, and as real processes."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

import mfspark
from mfspark.cli import main
from tests.support import run, spark_submit


@pytest.fixture
def csv(tmp_path, table):
    pyarrow.csv.write_csv(table.rename_columns(["who", "what", "stars"]), tmp_path / "ratings.csv")
    return ["--input", tmp_path / "ratings.csv", "--user-col", "who", "--item-col", "what"]


def command(*arguments):
    main(list(map(str, arguments)))


@pytest.mark.extended
def test_each_command_gives_what_python_gives(spark, tmp_path, csv, capsys):
    def assert_writes(expected, *arguments):
        output = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        command(*arguments, "--model", tmp_path / "model", "--output", output)
        found = spark.read.parquet(str(output))
        if arguments[0] != "predict":
            expected = expected.withColumn("model_version", F.lit(model.version))
        assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)

    settings = "--rank", 3, "--reg", 0.1, "--format", "parquet", "--validation", csv[1]
    command("validate", *csv, *settings, "--no-gate")
    assert json.loads(capsys.readouterr().out) == {
        "rows": 500,
        "skipped_rows": 0,
        "about_users": 40,
        "about_items": 30,
    }
    with pytest.raises(SystemExit, match="missing.csv"):
        command("validate", *csv, "--held-out", tmp_path / "missing.csv")
    command("train", *csv, "--model", tmp_path / "model", *settings)
    model = mfspark.load(spark, tmp_path / "model")
    assert capsys.readouterr().out.strip() == model.version
    assert model.info.log[-1].validation_rmse < 1.2

    (tmp_path / "ids.txt").write_text("3\n4\n")
    (tmp_path / "pairs.txt").write_text("who,what\n3,1\n3,2\n")
    ids = spark.createDataFrame([("3",), ("4",)], "id string")
    pairs = spark.createDataFrame([("3", "1"), ("3", "2")], "who string, what string")
    some = "--users", tmp_path / "ids.txt", "--exclude", tmp_path / "pairs.txt", "--no-exclude-seen"
    assert_writes(
        model.recommend(29, users=ids, exclude=pairs, exclude_seen=False),
        "recommend",
        "-k",
        29,
        *some,
    )
    assert_writes(model.recommend_users(2), "recommend", "-k", 2, "--per", "item")
    assert_writes(
        model.similar_items(2, items=ids), "similar", "-k", 2, "--items", tmp_path / "ids.txt"
    )
    assert_writes(
        model.explain(pairs, 2), "explain", "--input", tmp_path / "pairs.txt", "--reasons", 2
    )
    assert_writes(model.predict(pairs), "predict", "--input", tmp_path / "pairs.txt")


def test_a_taken_location_is_refused_before_training(spark, tmp_path, csv, capsys):
    with pytest.raises(SystemExit, match="not an mfspark model"):
        command("train", *csv, "--model", tmp_path)
    assert "iteration" not in capsys.readouterr().err


@pytest.mark.extended
def test_spark_submit_trains_and_the_embedded_session_recommends(tmp_path, csv):
    job = "--model", tmp_path / "model"
    spark_submit("--master", "local[2]", "jobs/train.py", *csv, *job, "--format", "parquet")
    run(sys.executable, "-m", "mfspark", "recommend", *job, "-k", 2, "--output", tmp_path / "top")
    assert len(pq.read_table(tmp_path / "top")) == 80


@pytest.mark.extended
def test_sessions_that_start_at_once_on_a_new_machine_all_get_delta(tmp_path):
    code = (
        "from mfspark.cli.session import embedded_session as start\n"
        f"print(start(True, {{'spark.jars.ivy': '{tmp_path}/ivy'}}).conf.get('spark.jars'))"
    )

    def start(_):
        return run(sys.executable, "-c", code, XDG_CACHE_HOME=str(tmp_path))

    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(start, range(3)))
    assert all("delta-spark" in one.stdout for one in done)
    assert sum("downloading" in one.stderr for one in done) == 1


@pytest.mark.parametrize(
    ("prelude", "environment", "model", "message"),
    [
        ("", {"JAVA_HOME": "/nowhere"}, "m", "Java 17 or newer"),
        ("sys.modules['pyspark'] = None", {}, "m", "pip install '.[spark]'"),
        ("", {}, "ml.films", "keeps no catalog"),
    ],
)
def test_set_up_faults_say_what_to_do(prelude, environment, model, message):
    code = f"import sys\n{prelude}\nfrom mfspark.cli import main; main()"
    arguments = [sys.executable, "-c", code, "train", "--input", "x", "--model", model]
    done = run(*arguments, check=False, **environment)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_split_tune_train_and_evaluate(spark, tmp_path, csv, capsys):
    train, test, best, model = (tmp_path / name for name in ("train", "test", "best.toml", "model"))
    names, parquet = csv[2:], ["--format", "parquet"]
    command("split", *csv, "--train", train, "--test", test, "--folds", 4, "--fold", 2, *parquet)
    assert len(pq.read_table(train)) + len(pq.read_table(test)) == 500
    with pytest.raises(SystemExit, match="--overwrite"):
        command("split", *csv, "--train", tmp_path / "new", "--test", test, *parquet)
    assert not (tmp_path / "new").exists()
    search = "--algorithm", "sgd", "--search", "rank=2,3 reg=0.01:1", "--trials", 2, "--best", best
    command("tune", "--input", train, *names, *search, "--output", tmp_path / "trials", *parquet)
    assert capsys.readouterr().out == best.read_text()
    winner = pq.read_table(tmp_path / "trials").sort_by("score").to_pylist()[0]

    command("train", "--input", train, *names, "--conf", best, "--model", model, *parquet)
    info = mfspark.load(spark, model).info
    assert (info.algorithm, info.settings["reg"]) == ("sgd", winner["reg"])
    capsys.readouterr()
    command("evaluate", "--model", model, "--input", test, "-k", 5)
    figures = json.loads(capsys.readouterr().out)
    assert figures["rows"] == len(pq.read_table(test))
    assert figures["baseline"].keys() >= {"rmse", "ndcg@5"}
