"""Check an input. For spark-submit; takes the flags of `mfspark validate`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["validate", *sys.argv[1:]])
