"""Training and test error by iteration, for the figure in docs/accuracy.md."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks import public
from benchmarks.bench import Bench
from benchmarks.measuring import Row
from mfspark import ALS

ITERATIONS = 20


def curves(bench: Bench) -> Iterator[Row]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 7), layout="constrained")
    for name, panels in zip(("netflix-sample", "ml-1m"), figure.subplots(2, 3), strict=True):
        whole = public.held_out(public.read(bench.spark, name), test_share=0.1)
        families: dict[str, dict[str, tuple[Any, dict[str, Any]]]] = {
            "biases": {mode: (whole, {"biases": mode}) for mode in ("none", "static", "learned")},
            "rank": {str(rank): (whole, {"rank": rank}) for rank in (20, 40, 80, 160)},
            "catalogue": {
                f"{share:.0%}": ([_some_items(part, share) for part in whole], {})
                for share in (0.1, 0.3, 1.0)
            },
        }
        for axes, (family, cases) in zip(panels, families.items(), strict=True):
            for label, (parts, settings) in cases.items():
                log = ALS(iterations=ITERATIONS, progress=False, **settings).fit(*parts).info.log
                steps = [entry.iteration for entry in log]
                (line,) = axes.plot(steps, [entry.validation_rmse for entry in log], label=label)
                axes.plot(steps, [entry.rmse for entry in log], "--", color=line.get_color())
                yield {
                    "case": f"{name}, {family} {label}",
                    "training RMSE": log[-1].rmse,
                    "test RMSE": log[-1].validation_rmse,
                }
            axes.set_title(f"{name}: {family}", loc="left", fontweight="bold")
            axes.set(xlabel="iteration", ylabel="RMSE", xticks=[1, 5, 10, 15, 20])
            axes.set_ylim(top=min(axes.get_ylim()[1], 1.2))
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False, ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.16))
    figure.savefig(bench.docs / "accuracy.png", dpi=90)


def _some_items(rows: DataFrame, share: float) -> DataFrame:
    return rows.where(F.pmod(F.xxhash64("item_id"), F.lit(1000)) < 1000 * share)
