"""The command line: parse, call, print."""

import importlib
import logging
import sys
from collections.abc import Sequence

from mfspark.cli.arguments import parse
from mfspark.errors import MfsparkError, require


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success, since even sys.exit(0) fails a Databricks task."""
    log = logging.getLogger("mfspark")
    if not log.hasHandlers():
        log.addHandler(handler := logging.StreamHandler())
        handler.setFormatter(logging.Formatter("%(asctime)s mfspark: %(message)s", "%H:%M:%S"))
        log.setLevel(logging.INFO)
    try:
        command, values = parse(sys.argv[1:] if arguments is None else arguments)
        require("pyspark", "pandas")
        # Imported late, so that --help and a mistyped flag answer at once.
        importlib.import_module("mfspark.cli.commands").run(command, values)
    except MfsparkError as error:
        raise SystemExit(f"mfspark: error: {error}") from None
