"""Explain scores. For spark-submit; takes the flags of `mfspark explain`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["explain", *sys.argv[1:]])
