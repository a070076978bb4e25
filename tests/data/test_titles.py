from chispa import assert_df_equality

from mfspark import with_titles


def test_a_whole_number_with_a_point_is_that_id_unless_one_is_spelt_the_same(spark):
    titles = [
        ("1.0", "One"),
        ("2.0", "A near miss"),
        ("2", "Two"),
        ("v3.0", "Three"),
        ("4.5", "No"),
    ]
    titled = [("1", "One"), ("2", "Two"), ("2.0", "A near miss"), ("v3", None), ("4", None)]
    expected = spark.createDataFrame(titled, ["item_id", "title"])
    found = with_titles(expected.drop("title"), spark.createDataFrame(titles, ["id", "name"]))
    assert_df_equality(found, expected, ignore_row_order=True)
