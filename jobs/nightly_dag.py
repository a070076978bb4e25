"""An Airflow 3 DAG that trains, gates and serves a model each night. See docs/airflow.md.

It only submits jobs, so Airflow's environment needs neither mfspark nor Spark's Python packages.
"""

import os
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, chain

JOBS = Path(__file__).resolve().parent
CONF = Path(os.environ.get("MFSPARK_NIGHTLY", JOBS.parent / "conf/nightly.toml"))
SETTINGS = tomllib.loads(CONF.read_text())
KEYS = ("runner", "schedule", "retries", "retry_minutes", "input", "held_out", "model", "output",
        "reading", "train", "evaluate", "publish", "recommend", "prune", "spark-submit",
        "databricks")  # fmt: skip
REQUIRED = {"runner", "schedule", "retries", "retry_minutes", "input", "model", "output"}


def flags(settings: dict[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, dict):
            words.append(f"--{flag}=" + ",".join(f"{key}={own}" for key, own in value.items()))
        elif value is not None:
            words.append(f"--{flag}={value}")
    return words


def by_spark_submit(command: str, arguments: list[str], **task: Any) -> Any:
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    own = {"name": f"mfspark-{command}", **SETTINGS.get("spark-submit", {})}
    if "properties_file" in own:
        own["properties_file"] = str(CONF.parent / own["properties_file"])
    launcher = f"{own.pop('jobs', JOBS)}/{command}.py"
    return SparkSubmitOperator(application=launcher, application_args=arguments, **own, **task)


def by_databricks(command: str, arguments: list[str], **task: Any) -> Any:
    from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator

    own = dict(SETTINGS["databricks"])
    connection, wheel = own.pop("conn_id"), own.pop("wheel")
    call = {
        "package_name": "mfspark",
        "entry_point": "mfspark",
        "parameters": [command, *arguments],
    }
    run: dict[str, Any] = {"run_name": f"mfspark-{command}"}
    if own.keys() & {"existing_cluster_id", "new_cluster"}:
        own["libraries"] = [{"whl": wheel}]
    else:
        own["environment_key"] = "mfspark"
        spec = {"environment_version": "4", "dependencies": [wheel]}
        run["environments"] = [{"environment_key": "mfspark", "spec": spec}]
    run["tasks"] = [{"task_key": command, "python_wheel_task": call, **own}]
    return DatabricksSubmitRunOperator(databricks_conn_id=connection, json=run, **task)


def submit(command: str, settings: dict[str, Any], **task: Any) -> Any:
    arguments = flags(settings | SETTINGS.get(command, {}))
    return RUNNERS[SETTINGS["runner"]](command, arguments, task_id=command, **task)


def data_time(dag_run: Any) -> datetime:
    """A run that an asset triggered has no logical date."""
    return dag_run.logical_date or dag_run.run_after


RUNNERS = {"spark-submit": by_spark_submit, "databricks": by_databricks}
if unknown := SETTINGS.keys() - set(KEYS):
    raise ValueError(f"Unknown setting {min(unknown)!r} in {CONF}. Use one of: {', '.join(KEYS)}.")
if missing := REQUIRED - SETTINGS.keys():
    raise ValueError(f"{CONF} lacks {min(missing)!r}. Set it, as the example in conf/ does.")
if SETTINGS["runner"] not in RUNNERS:
    raise ValueError(f"runner in {CONF} must be one of {list(RUNNERS)}.")

with DAG(
    "mfspark_nightly",
    schedule=SETTINGS["schedule"],
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={
        "retries": SETTINGS["retries"],
        "retry_delay": timedelta(minutes=SETTINGS["retry_minutes"]),
    },
    user_defined_macros={"data_time": data_time},
    doc_md=__doc__,
) as dag:
    reading, held_out = SETTINGS.get("reading", {}), SETTINGS.get("held_out")
    model, source = {"model": SETTINGS["model"]}, reading | {"input": SETTINGS["input"]}
    run = {"run_id": "{{ run_id }}", "data_time": "{{ data_time(dag_run).isoformat() }}"}
    tonight = model | reading | {"version": "{{ run_id }}"}
    lists = Asset(name="mfspark_recommendations", uri=SETTINGS["output"])
    chain(
        submit("validate", source | SETTINGS.get("train", {})),
        submit("train", model | source | run | {"warm_start": True, "publish": False}),
        *([submit("evaluate", tonight | {"input": held_out})] if held_out else []),
        submit("publish", tonight | {"held_out": held_out}),
        submit("recommend", model | {"output": SETTINGS["output"]}, outlets=[lists]),
        submit("prune", model),
    )
