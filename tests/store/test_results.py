from dataclasses import replace

import pytest

import mfspark
from mfspark import StoreError
from mfspark.store.results import write_results
from tests.support import extended


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_results_replace_only_their_own_kind(spark, tmp_path, format):
    def stored():
        return spark.read.format(format).load(str(tmp_path)).count()

    write_results(spark.range(3), tmp_path, None, format)
    write_results(spark.range(5), tmp_path, None, "delta")
    assert stored() == 5
    with pytest.raises(StoreError, match="something other"):
        write_results(spark.range(1).toDF("other"), tmp_path, None, format)
    with pytest.raises(Exception, match="bad row"):
        write_results(
            spark.range(1).where("raise_error('bad row') IS NULL"), tmp_path, None, format
        )
    assert stored() == 5


def test_a_folder_of_other_files_is_refused(spark, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(StoreError, match="something other"):
        write_results(spark.range(1), tmp_path, "parquet", "parquet")
    with pytest.raises(mfspark.SettingError, match="format cannot be 'csv'"):
        write_results(spark.range(1), tmp_path / "new", "csv", "parquet")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_catalog_table(spark):
    for count in (3, 5):
        write_results(spark.range(count), "default.results", None, "delta")
    assert spark.table("default.results").count() == 5


@pytest.mark.parametrize(
    ("place", "format"),
    [("path", "parquet"), extended("default.top", "parquet"), ("path", "delta")],
)
def test_lists_replace_earlier_ones_and_name_their_model(
    spark, tmp_path, explicit_model, place, format
):
    location = tmp_path / "top" if place == "path" else place
    write_results(spark.range(1), location, format, format)  # from before they had a version
    for count, version in enumerate("abc", 2):
        replace(explicit_model, version=version).write_lists(spark.range(count), location)
    plain = spark.read.format(format).load(str(location)) if place == "path" else spark.table(place)
    for found in plain, mfspark.read_lists(spark, location):
        assert sorted(found.collect()) == [(number, "c") for number in range(4)]
    if (place, format) == ("path", "parquet"):
        assert len({file.parent for file in tmp_path.glob("top_copies/rows/*/*.parquet")}) == 2
