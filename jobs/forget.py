"""Remove users. For spark-submit; takes the flags of `mfspark forget`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["forget", *sys.argv[1:]])
