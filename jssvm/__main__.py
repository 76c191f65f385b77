"""`python -m jssvm` is the `jssvm` command."""

import sys

from jssvm.cli import main

if __name__ == "__main__":
    sys.exit(main())
