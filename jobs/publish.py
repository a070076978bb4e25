"""Gate a saved version. For spark-submit; takes the flags of `mfspark publish`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["publish", *sys.argv[1:]])
