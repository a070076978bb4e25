"""Hold some interactions out. For spark-submit; takes the flags of `mfspark split`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["split", *sys.argv[1:]])
