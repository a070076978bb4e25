import gzip
import json
from datetime import UTC, datetime

import pytest
from chispa import assert_df_equality

from mfspark import InputError, SettingError, read_interactions

ROWS = [("007", "10", 4.5), ("7", "20", 3.0), ("8", "10", 1.0)]
BODY = "007,10,4.5\n7,20,3\n8,10,1\n"
CLEAN = "userId,movieId,rating\n" + BODY
FORMS = {
    "clean": CLEAN,
    "no header": BODY,
    "tabs": BODY.replace(",", "\t"),
    "double colons": BODY.replace(",", "::"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": BODY.replace(",", " "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
    "padded": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "a title": "Ratings, as exported on Monday\n\n" + CLEAN,
    "a spreadsheet's title": "Ratings,,\n,,\n" + CLEAN,
    "a title and no header": "Ratings export\n" + BODY,
    "json lines": '\ufeff{"userId": "007", "movieId": 10, "rating": 4.5, "tags": [{"a": 1}]}\n\n'
    '{"userId": 7, "movieId": 20, "rating": 3}\r\n{"rating": "1", "userId": 8, "movieId": "10"}',
    "a json array": json.dumps([dict(user=u, item=i, stars=v) for u, i, v in ROWS], indent=1),
    "quotes": 'note,Rating,"item",user\n"a, ""b""\nc",4.5,10,"007"\n,3,20,7\nx,"1",10,8\n',
}


def read(spark, tmp_path, text, codec="utf-8", **options):
    (tmp_path / "ratings.csv").write_bytes(text.encode(codec))
    return read_interactions(spark, tmp_path / "ratings.csv", **options)


def assert_clean(found):
    expected = found.sparkSession.createDataFrame(
        ROWS, "user_id string, item_id string, value double"
    )
    assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_text_as_people_save_it(spark, tmp_path, text):
    assert_clean(read(spark, tmp_path, text))


def test_columns_by_name_or_by_number(spark, tmp_path):
    text = "n,who.is,what\n4.5,007,10\n3,7,20\n1,8,10\n"
    assert_clean(read(spark, tmp_path, text, user_col="WHO.is", item_col="what", value_col="n"))
    numbers = {"user_col": "2", "item_col": "3", "value_col": "1"}
    assert_clean(read(spark, tmp_path, text.partition("\n")[2], **numbers))


def test_a_folder_of_compressed_files_each_with_its_header(spark, tmp_path):
    for number, line in enumerate(BODY.splitlines()):
        (tmp_path / f"{number}.csv.gz").write_bytes(
            gzip.compress(f"user,item,rating\n{line}".encode())
        )
    assert_clean(read_interactions(spark, tmp_path))


def test_the_netflix_form_across_files_and_splits(spark, tmp_path):
    movies = {movie: range(movie % 7) for movie in range(1, 200)}
    for part in 0, 1:
        (tmp_path / f"{part}.txt").write_text(
            "".join(
                f"{movie}:\r\n" + "".join(f"{user},4,2005-01-02\r\n" for user in users)
                for movie, users in movies.items()
                if movie % 2 == part
            )
        )
    spark.conf.set("spark.sql.files.maxPartitionBytes", 2000)
    try:
        found = read_interactions(spark, tmp_path).collect()
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    expected = [(str(user), str(movie)) for movie, users in movies.items() for user in users]
    assert sorted(row[:2] for row in found) == sorted(expected)
    assert {(row.value, row.time.astimezone(UTC).day) for row in found} == {(4, 2)}


def test_json_ids_keep_their_digits_and_lose_a_bare_point(spark, tmp_path):
    text = '{"user": 9007199254740993, "item": "1.0"}\n{"user": 10.0, "item": "1"}'
    found = read(spark, tmp_path, text).collect()
    assert list(map(tuple, found)) == [("9007199254740993", "1.0"), ("10", "1")]


def test_json_in_another_encoding_is_never_garbled(spark, tmp_path):
    text = '{"user": "a", "item": 1}\n{"user": "Zoë", "item": 1}\n'
    with pytest.raises(InputError, match="--encoding"):
        read(spark, tmp_path, text, "ISO-8859-1")
    found = read(spark, tmp_path, text, "ISO-8859-1", encoding="ISO-8859-1")
    assert [row.user_id for row in found.collect()] == ["a", "Zoë"]


def test_parquet_delta_and_catalog_tables(spark, tmp_path):
    frame = spark.createDataFrame(ROWS, "customer string, sku string, stars double")
    frame.coalesce(1).write.parquet(str(tmp_path / "parquet"))
    frame.write.format("delta").save(str(tmp_path / "delta"))
    frame.write.format("delta").mode("overwrite").save(str(tmp_path / "delta"))
    frame.write.saveAsTable("default.purchases")
    bare = next((tmp_path / "parquet").glob("*.parquet")).read_bytes()
    (tmp_path / "no_extension").write_bytes(bare)
    for name in ("parquet", "delta", "no_extension"):
        assert_clean(read_interactions(spark, tmp_path / name))
    for name in ("purchases", "spark_catalog.default.purchases"):
        assert_clean(read_interactions(spark, name))


@pytest.mark.parametrize("codec", ["ISO-8859-1", "UTF-16"])
def test_another_encoding_is_an_option_and_never_garbled(spark, tmp_path, codec):
    text = "user,item,rating\nZoë,1,2\nZoé,1,3\n"
    with pytest.raises(InputError, match="--encoding"):
        read(spark, tmp_path, text, codec)
    found = read(spark, tmp_path, text, codec, encoding=codec)
    assert [row.user_id for row in found.collect()] == ["Zoë", "Zoé"]


@pytest.mark.parametrize(
    "spelling",
    ["1710374400", "1710374400000", "2024-03-14", "2024-03-14T01:00:00+01:00", "14.03.2024",
     "3/14/2024 12:00 AM", "14 Mar 2024"],
)  # fmt: skip
def test_times(spark, tmp_path, spelling):
    found = read(spark, tmp_path, f"user,item,rating,date\n1,2,3,{spelling}\n1,3,3,\n").collect()
    assert found[0].time.astimezone(UTC) == datetime(2024, 3, 14, tzinfo=UTC)
    assert found[1].time is None


def test_an_ambiguous_date_needs_its_pattern(spark, tmp_path):
    text = "user,item,rating,date\n1,2,3,01/02/2024\n"
    with pytest.raises(InputError, match="d/M/yyyy or M/d/yyyy.*time_format"):
        read(spark, tmp_path, text)
    found = read(spark, tmp_path, text, time_format="dd/MM/yyyy").first()
    assert found.time.astimezone(UTC).month == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty|no files"),
        (CLEAN + "9,10,good\n9,20,NaN\n", "'rating'.*'good', 'NaN'.*value_col"),
        ('user,item,plays\n1,2,"1,234"\n', "'1,234'"),
        (CLEAN + "9,Good, Bad,3\n", "more than 3 fields.*Quote"),
        ('user,item,rating\r\n1,"a",3\r\n2,b,4\n3,c,5\n', "mixes kinds of line end"),
        ("who,what,rating\n1,2,3\n", r"no user column among \['who', 'what', 'rating'\]"),
        ("customer,member,item\n1,2,3\n", "Any of.*--user-col"),
        ("1\n2\n3\n", "one column"),
        ('{"user": 1, "item": 2}\n{"user": 1, "it\n', "not JSON.*such as.*one whole object"),
        ('{\n"user": 1\n}', "not JSON"),
        ("1:\n7,3,2005-01-01\noops\n", "'oops'.*neither"),
        ("user,item,note\n" + "1,2,a\n" * 3 + '1,3,"b\n' + "1,2,c\n" * 9, "never closed"),
    ],
)
def test_unreadable_text_names_the_cause(spark, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(spark, tmp_path, text)


def test_missing_inputs_and_unknown_options(spark, tmp_path):
    with pytest.raises(InputError, match="no files at"):
        read_interactions(spark, tmp_path / "absent.csv")
    with pytest.raises(InputError, match="no file, folder or table"):
        read_interactions(spark, "default.absent")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(InputError, match="cannot be read as parquet"):
        read_interactions(spark, tmp_path / "cut.parquet")
    with pytest.raises(SettingError, match="Did you mean 'separator'"):
        read_interactions(spark, tmp_path, seperator=";")
