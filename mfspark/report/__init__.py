"""Looking at a model: figures, a report of them all, and the explorer. See docs/report.md."""

from mfspark.errors import require

require("plotly", "jinja2", extra="report")

from mfspark.report.views import curves, html, space, timing, write  # noqa: E402

__all__ = ["curves", "html", "space", "timing", "write"]
