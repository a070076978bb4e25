"""The examples in the README and the docs, run as they stand."""

import re

import pyarrow.csv

import mfspark
from tests.support import ROOT, frame_of, planted


def test_the_readme_s_example(spark, tmp_path, table):
    pyarrow.csv.write_csv(table, tmp_path / "ratings.csv")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {"spark": spark}
    exec(re.sub(r'"(ratings\.csv|models/films)"', rf'"{tmp_path}/\1"', code), names)
    assert names["model"].version is not None
    assert names["best"].select("user_id").distinct().count() == 40


def test_the_example_on_evaluation(spark):
    page = (ROOT / "docs/evaluation.md").read_text()
    names = {"mfspark": mfspark, "ratings": frame_of(spark, planted(noise=0.3))}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["figures"]["rmse"] < names["figures"]["baseline"]["rmse"] / 2
