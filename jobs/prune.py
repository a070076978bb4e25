"""Remove old versions. For spark-submit; takes the flags of `mfspark prune`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["prune", *sys.argv[1:]])
