from pathlib import Path

import pytest

from mfspark.cli import main
from mfspark.cli.arguments import parse

JOB = ["train", "--input", "in", "--model", "out"]


def test_a_flag_wins_over_the_file(tmp_path):
    (tmp_path / "job.toml").write_text('rank = 8\nreg = 0.5\nimplicit = true\nuser_col = "who"')
    _, values = parse(
        [*JOB, "--conf", str(tmp_path / "job.toml"), "--no-implicit", "--reg", "auto"]
    )
    assert values == dict(
        input="in", model="out", rank=8, reg="auto", implicit=False, user_col="who"
    )


CONF = Path(__file__).parents[2] / "conf"


@pytest.mark.parametrize("path", sorted({*CONF.glob("*.toml")} - {CONF / "nightly.toml"}), ids=str)
def test_the_shipped_settings_are_valid(path):
    assert parse([*JOB, "--conf", str(path)])[1].keys() > {"input", "model"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*JOB, "--rank", "many"], "rank cannot be 'many'"),
        ([*JOB, "--rnak", "3"], "Did you mean '--rank'"),
        ([*JOB, "--conf", "absent.toml"], "Cannot read absent.toml"),
        ([*JOB, "--algorithm", "sgd", "--implicit"], "implicit is not a setting of sgd"),
        ([*JOB, "--learning-rate", "0.1"], "learning_rate is not a setting of als"),
        ([*JOB, "--algorithm", "sgd", "--start", "0.1"], "schedule='funk'"),
        (["tune", "--input", "in", "--search", "rank"], "search cannot hold 'rank'"),
        (["split", "--input", "a", "--train", "./a", "--test", "b"], "three locations"),
        (JOB[:3], "needs --model"),
        (["recommend", "--model", "m", "-k", "0"], "k cannot be 0"),
    ],
)
def test_mistakes_stop_before_spark_starts(arguments, message):
    with pytest.raises(SystemExit, match=f"mfspark: error: .*{message}"):
        main(arguments)


def test_a_misspelt_key(tmp_path):
    (tmp_path / "job.toml").write_text("iteratons = 3")
    with pytest.raises(SystemExit, match=r"'iteratons' in .*job.toml. Did you mean 'iterations'"):
        main([*JOB, "--conf", str(tmp_path / "job.toml")])
