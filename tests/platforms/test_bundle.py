import pytest
import yaml
from databricks.bundles.jobs import Job

from mfspark.cli.arguments import parse
from tests.support import ROOT


def test_the_bundle_s_job_is_one_that_databricks_knows():
    job = yaml.safe_load((ROOT / "conf/databricks.yml").read_text())["resources"]["jobs"]["mfspark"]
    assert Job.from_dict(job).as_dict() == job
    with pytest.raises(Exception, match="max_runs"):
        Job.from_dict(job | {"max_runs": 1})
    commands = [parse(task["python_wheel_task"]["parameters"])[0] for task in job["tasks"]]
    assert commands == ["train", "evaluate", "recommend"]
