"""List a model's saved versions. For spark-submit; takes the flags of `mfspark versions`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["versions", *sys.argv[1:]])
