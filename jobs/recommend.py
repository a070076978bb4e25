"""Write each user's best items. For spark-submit; takes the flags of `mfspark recommend`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["recommend", *sys.argv[1:]])
