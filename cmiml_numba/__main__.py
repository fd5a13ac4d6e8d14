import sys

from cmiml_numba.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
