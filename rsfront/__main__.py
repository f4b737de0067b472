"""`python -m rsfront`."""

import sys

from rsfront.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
