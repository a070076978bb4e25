"""Write each item's nearest items. For spark-submit; takes the flags of `mfspark similar`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["similar", *sys.argv[1:]])
