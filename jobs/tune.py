"""Search for the best settings. For spark-submit; takes the flags of `mfspark tune`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
