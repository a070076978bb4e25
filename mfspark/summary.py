"""A model in a few words, for notebooks and the report."""

from html import escape

from mfspark.tables import Info


def headline(info: Info) -> str:
    data = "implicit feedback" if info.implicit else "ratings"
    return f"{info.algorithm.upper()} on {data}, rank {info.settings['rank']}"


def facts(info: Info) -> dict[str, str]:
    counts = info.counts
    found = {"Users": f"{counts.users:,}", "Items": f"{counts.items:,}"}
    if not info.log:  # an imported model
        return found
    found["Interactions" if info.implicit else "Ratings"] = f"{counts.ratings:,}"
    kept = info.log[info.kept_iteration - 1]
    found["Iteration kept"] = f"{kept.iteration} of {len(info.log)}"
    errors = {
        "Training RMSE": kept.rmse,
        "Held-out RMSE": None if info.implicit else kept.validation_rmse,
        "Held-out NDCG@10": kept.validation_ndcg,
    }
    found |= {name: f"{error:.4f}" for name, error in errors.items() if error is not None}
    return found | {"Training time": f"{sum(info.stages.values()):,.1f} s"}


def as_html(info: Info, version: str | None) -> str:
    shown = facts(info) | ({"Version": version} if version else {})
    rows = "".join(
        f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in shown.items()
    )
    return f"<b>mfspark: {escape(headline(info))}</b><table>{rows}</table>"
