"""python scripts/train.py ARGS is mfng train ARGS."""

import sys

from mfng.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
