"""The examples in the README and the docs, run as they stand."""

import re

import pyarrow.csv

import mfspark
from mfspark.cli import main
from tests.support import ROOT, frame_of, planted


def test_the_readme_s_example(spark, tmp_path, table):
    pyarrow.csv.write_csv(table, tmp_path / "ratings.csv")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {"spark": spark}
    exec(re.sub(r'"(ratings\.csv|models/films)"', rf'"{tmp_path}/\1"', code), names)
    assert names["model"].version is not None
    assert names["best"].select("user_id").distinct().count() == 40


def test_the_readme_s_commands(spark, tmp_path, table, capsys):
    pyarrow.csv.write_csv(table, tmp_path / "ratings.csv")
    for line in re.findall(r"^mfspark (\w+ --.*)", (ROOT / "README.md").read_text(), re.MULTILINE):
        # Delta is tested elsewhere, and is slow to begin with.
        line += " --format parquet" * line.startswith(("split", "train"))
        main(re.sub(r"(--(?!format)\S+) ", rf"\1={tmp_path}/", line).split())
    assert '"ndcg@10"' in capsys.readouterr().out
    assert mfspark.read_lists(spark, tmp_path / "top10").count() == 400
    page = (tmp_path / "report.html").read_text()
    assert "held-out RMSE" in page
    assert "<th>NDCG@10</th>" in page


def test_the_example_on_figures(spark, explicit_model, ratings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    titles = spark.range(30).selectExpr("id", "'Film ' || id AS title", "id % 2 AS genre")
    names = {"mfspark": mfspark, "model": explicit_model, "titles": titles, "test": ratings}
    exec(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/report.md").read_text(), re.DOTALL)[0],
        names,
    )
    assert "A fan of Film" in (tmp_path / "report.html").read_text()


def test_the_example_on_evaluation(spark):
    page = (ROOT / "docs/evaluation.md").read_text()
    names = {"mfspark": mfspark, "ratings": frame_of(spark, planted(noise=0.3))}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["figures"]["rmse"] < names["figures"]["baseline"]["rmse"] / 2
