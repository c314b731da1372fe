"""Comparisons with baselines. Run it again with the same --out to go on where it was stopped."""

import argparse
from pathlib import Path

from races import conditioning, directions, families, libraries, mixed, recipes, scaling, tables
from threadpoolctl import threadpool_limits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    races = parser.add_subparsers(required=True, metavar="RACE")
    for name, module in [
        ("recipes", recipes),
        ("directions", directions),
        ("conditioning", conditioning),
        ("families", families),
        ("libraries", libraries),
        ("mixed", mixed),
        ("scaling", scaling),
        ("tables", tables),
    ]:
        race = races.add_parser(name, help=module.__doc__, description=module.__doc__)
        race.add_argument("--out", type=Path, default=Path("runs/race") / name)
        race.add_argument("--threads", type=int, default=1)
        race.set_defaults(run=module.run)
        module.add_options(race)
    options = parser.parse_args()
    with threadpool_limits(options.threads, "blas"):
        print(options.run(options))


if __name__ == "__main__":
    main()
