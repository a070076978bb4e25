"""Take new events in. For spark-submit; takes the flags of `mfspark fold-in`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["fold-in", *sys.argv[1:]])
