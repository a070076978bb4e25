# A Databricks Asset Bundle. From this folder:
#   databricks bundle deploy --var schema=main.shop && databricks bundle run mfspark --var schema=main.shop
bundle:
  name: mfspark

sync:
  paths:
    - ..

artifacts:
  mfspark:
    type: whl
    path: ..
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

variables:
  schema:
    description: catalog.schema with the tables events and held_out; all else is written there too

resources:
  jobs:
    mfspark:
      name: mfspark
      max_concurrent_runs: 1
      # Serverless. For a cluster, give each task its cluster and the wheel in `libraries` instead.
      environments:
        - environment_key: mfspark
          spec:
            environment_version: "4"
            dependencies:
              - ../dist/*.whl
      tasks:
        - task_key: train
          environment_key: mfspark
          max_retries: 2
          python_wheel_task:
            package_name: mfspark
            entry_point: mfspark
            parameters:
              - train
              - --input=${var.schema}.events
              - --held-out=${var.schema}.held_out
              - --model=${var.schema}.recommender
              - --scratch=${var.schema}
              - --run-id={{job.run_id}}
              - --implicit
              - --warm-start
        - task_key: evaluate
          environment_key: mfspark
          depends_on:
            - task_key: train
          python_wheel_task:
            package_name: mfspark
            entry_point: mfspark
            parameters:
              - evaluate
              - --input=${var.schema}.held_out
              - --model=${var.schema}.recommender
              - --scratch=${var.schema}
        - task_key: recommend
          environment_key: mfspark
          max_retries: 2
          depends_on:
            - task_key: train
          python_wheel_task:
            package_name: mfspark
            entry_point: mfspark
            parameters:
              - recommend
              - --model=${var.schema}.recommender
              - --output=${var.schema}.recommendations
              - --scratch=${var.schema}

targets:
  dev:
    mode: development
    default: true
