"""Make a saved version current. For spark-submit; takes the flags of `mfspark promote`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["promote", *sys.argv[1:]])
