"""Score given pairs. For spark-submit; takes the flags of `mfspark predict`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
