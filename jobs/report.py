"""Write a page that shows a model. For spark-submit; takes the flags of `mfspark report`."""

import sys

from mfspark.cli import main

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])
