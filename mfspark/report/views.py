"""The calls that users make: each takes a model. See docs/report.md."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import pyarrow as pa
from pyspark.sql import DataFrame

from mfspark.compat import from_arrow
from mfspark.data.parsing import check_frame
from mfspark.engines.holding import temporary
from mfspark.errors import SettingError
from mfspark.evaluation.metrics import Figures
from mfspark.model import Model
from mfspark.report import figures, page, people, sampling
from mfspark.settings import Colouring
from mfspark.tables import Info


def curves(model: Model) -> go.Figure:
    """Training and held-out error for each iteration, with the best one marked."""
    return figures.curves(_trained(model).log, model.info.implicit)


def timing(model: Model) -> go.Figure:
    """Where the training's time went."""
    return figures.timing(_trained(model).stages)


@temporary()
def space(
    model: Model,
    titles: DataFrame | None = None,
    *,
    dimensions: int = 3,
    user: Any = None,
    item: Any = None,
    **columns: str | None,
) -> go.Figure:
    """The items by their principal components, with a user's lists or an item's neighbours.

    The columns of `titles` are given as key_col, title_col and colour_col.
    """
    if dimensions not in (2, 3):
        raise SettingError(f"dimensions cannot be {dimensions!r}. Set it to 2 or 3.")
    if user is not None and item is not None:
        raise SettingError("A figure picks out a user or an item. Drop one.")
    chosen, spark = _checked(model, titles, columns), model.tables.item_factors.sparkSession
    picked = from_arrow(spark, pa.table({"id": [str(item if user is None else user)]}))
    shown = people.NOBODY if user is None else people.real(model, picked)
    items = sampling.popular(model, None if item is None else picked)
    sample = sampling.sample(model, items, shown, titles, chosen)
    foci = sample.users if item is None else sample.neighbourhoods()
    return figures.space(sample.scene, next(iter(foci), None), dimensions)


@temporary()
def html(
    model: Model,
    titles: DataFrame | None = None,
    *,
    metrics: Figures | None = None,
    real_users: bool = False,
    users: DataFrame | None = None,
    **columns: str | None,
) -> str:
    """The whole report as one page. `metrics` is what `evaluate` returned.

    It shows made-up users, unless you ask for a sample of `real_users` or name some `users`.
    """
    chosen, items = _checked(model, titles, columns), sampling.popular(model)
    real = real_users or users is not None
    shown = people.real(model, users) if real else people.made_up(model, items)
    sample = sampling.sample(model, items, shown, titles, chosen)
    return page.render(model.info, model.version, metrics, sample, real)


def write(model: Model, path: Any, titles: DataFrame | None = None, **options: Any) -> Path:
    """Write what `html` gives to a local file, and return its full path."""
    file = checked_path(path)
    text = html(model, titles, **options)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as beside:
            Path(beside, file.name).write_text(text, "utf-8")
            os.replace(Path(beside, file.name), file)
    except OSError as error:
        raise SettingError(f"{file} cannot be written ({error}). Choose another path.") from None
    return file


def checked_path(path: Any) -> Path:
    """The ending keeps a slip from replacing a data file."""
    file = Path(path).expanduser().absolute()
    if re.match(r"\w\w+:/", str(path)) or file.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"A report cannot go to {path}. Name a local file that ends in .html.")
    return file


def _info(model: Model) -> Info:
    if not isinstance(model, Model):
        raise SettingError(
            f"This needs an mfspark.Model, not a {type(model).__name__}. Get one from fit, "
            "mfspark.load or mfspark.ml.import_model."
        )
    return model.info


def _trained(model: Model) -> Info:
    if not (info := _info(model)).log:
        raise SettingError("An imported model has no record of its training. Train it here.")
    return info


def _checked(model: Model, titles: DataFrame | None, columns: dict[str, str | None]) -> Colouring:
    """Before any Spark job runs."""
    _info(model)
    if titles is not None:
        check_frame(titles)
    return Colouring(**columns)
