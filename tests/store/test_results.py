import pytest

from mfspark import StoreError
from mfspark.store.results import write_results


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
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_catalog_table(spark):
    for count in (3, 5):
        write_results(spark.range(count), "default.results", None, "delta")
    assert spark.table("default.results").count() == 5
