"""Run the command line as `python -m lockmatrix`."""

import sys

from lockmatrix.cli import main

sys.exit(main())
