import shutil

import pytest

import mfspark
from mfspark import StoreError
from mfspark.cli import main
from tests.support import extended, statuses


def test_rollback_never_returns_to_a_withdrawn_version(spark, tmp_path, explicit_model):
    good, bad = (explicit_model.save(tmp_path, "parquet") for _ in range(2))
    assert mfspark.rollback(spark, tmp_path) == good
    worse = explicit_model.save(tmp_path)
    assert statuses(spark, tmp_path) == {good: "kept", bad: "withdrawn", worse: "current"}
    assert mfspark.rollback(spark, tmp_path) == good == mfspark.load(spark, tmp_path).version
    with pytest.raises(StoreError, match="no earlier version"):
        mfspark.rollback(spark, tmp_path)

    mfspark.promote(spark, tmp_path, bad)
    assert statuses(spark, tmp_path) == {good: "kept", bad: "current", worse: "withdrawn"}


@pytest.mark.parametrize(
    ("place", "format"), [extended("path", "delta"), ("default.nightly", "parquet")]
)
def test_the_commands(spark, tmp_path, explicit_model, implicit_model, capsys, place, format):
    location = str(tmp_path) if place == "path" else place
    first, second = (model.save(location, format) for model in (explicit_model, implicit_model))
    main(["rollback", "--model", location])
    assert capsys.readouterr().out.split() == [first]
    assert mfspark.load(spark, location).info == explicit_model.info
    main(["promote", "--model", location, "--version", second])
    main(["versions", "--model", location])
    assert f"{second}|current" in capsys.readouterr().out


def test_an_unknown_or_damaged_version_is_not_promoted(spark, tmp_path, explicit_model):
    first, second = (explicit_model.save(tmp_path, "parquet") for _ in range(2))
    with pytest.raises(StoreError, match="no version 'yesterday'"):
        mfspark.promote(spark, tmp_path, "yesterday")
    users = tmp_path / f"user_factors/version={first}"
    shutil.rmtree(users)
    with pytest.raises(StoreError, match="user_factors.*missing"):
        mfspark.rollback(spark, tmp_path)
    explicit_model.tables.user_factors.limit(39).write.parquet(str(users))
    with pytest.raises(StoreError, match="lost rows"):
        mfspark.rollback(spark, tmp_path)
    assert statuses(spark, tmp_path) == {first: "kept", second: "current"}
