import pytest

import mfspark
from mfspark.cli import main


def test_a_training_is_logged_to_mlflow(spark, tmp_path, ratings, explicit_model, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    import mlflow

    ratings.write.parquet(str(tmp_path / "in"))
    places = "--input", str(tmp_path / "in"), "--model", str(tmp_path / "model")
    main(["train", *places, "--rank", "2", "--format", "parquet", "--mlflow"])
    model, run = mfspark.load(spark, tmp_path / "model"), mlflow.last_active_run()
    assert (run.info.status, run.data.params["rank"]) == ("FINISHED", "2")
    assert (run.data.tags["mfspark.location"], run.data.tags["mfspark.version"]) == (
        places[3],
        model.version,
    )
    curve = mlflow.MlflowClient().get_metric_history(run.info.run_id, "rmse")
    assert [point.value for point in curve] == pytest.approx([e.rmse for e in model.info.log])

    with mlflow.start_run() as own:
        figures = {"ndcg@10": 0.5, "rmse": None, "baseline": {"ndcg@10": 0.25}}
        assert mfspark.log_to_mlflow(explicit_model, figures=figures) == own.info.run_id
        assert mlflow.active_run()
    assert mlflow.last_active_run().data.metrics["baseline_ndcg_at_10"] == 0.25
