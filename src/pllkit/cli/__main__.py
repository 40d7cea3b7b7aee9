"""Runs the command as ``python -m pllkit.cli``."""

import sys

from pllkit.cli import main

if __name__ == "__main__":
    sys.exit(main())
