"""Judge a model on held-out data. For spark-submit; takes the flags of `mfspark evaluate`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
