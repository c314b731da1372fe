import sys

from mfng.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
