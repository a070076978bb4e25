"""Train a model and save it. For spark-submit; takes the flags of `mfspark train`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
