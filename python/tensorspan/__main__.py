import sys

from ._remote.command import main

if __name__ == "__main__":
    sys.exit(main())
