"""Go back to the version before. For spark-submit; takes the flags of `mfspark rollback`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["rollback", *sys.argv[1:]])
