import sys

from lockmatrix.cli import main

sys.exit(main())
