"""mfng fit on mixed tables: imputation against forests and ridges, and samples against a copula."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

import mfng
from races.common import markdown, remembered

# The columns that are scored as categories. The other whole numbers are counts or grades.
CATEGORIES = {
    "penguins": ["species", "island", "sex"],
    "anes96": ["vote"],
    "fair": ["occupation", "occupation_husb"],
    "randhie": ["idp", "hlthg", "hlthf", "hlthp"],
    "diabetes": ["sex"],
}
HIDDEN_SHARE, DRAWS, MANY_VALUES = 0.2, 100, 30
IMPUTERS = {"mfng": "mfng", "forest": "missForest", "ridge": "IterativeImputer"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("penguins", type=Path, help="the CSV file; the other tables are installed")
    parser.add_argument("--names", nargs="+", choices=CATEGORIES, default=list(CATEGORIES))
    parser.add_argument("--seconds", type=float, default=30, help="the time budget of each fit")
    parser.add_argument("--interval-rows", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)


def read(name: str, options: argparse.Namespace) -> pd.DataFrame:
    import statsmodels.datasets
    from sklearn.datasets import load_diabetes

    if name == "penguins":
        return pd.read_csv(options.penguins).dropna().reset_index(drop=True)
    if name == "diabetes":
        return load_diabetes(as_frame=True, scaled=False).frame
    return getattr(statsmodels.datasets, name).load_pandas().data


def as_numbers(frame: pd.DataFrame, truth: pd.DataFrame, categories: list[str]) -> np.ndarray:
    codes = {x: {value: i for i, value in enumerate(sorted(truth[x].unique()))} for x in categories}
    return frame.assign(**{x: frame[x].map(codes[x]) for x in codes})[list(truth)].to_numpy(float)


def gaps(cells: np.ndarray, kind: str, generator: np.random.Generator) -> np.ndarray:
    """Dependent gaps follow a column that has none: a quarter of the columns stay whole."""
    count, width = cells.shape
    if kind == "random":
        return generator.random(cells.shape) < HIDDEN_SHARE
    whole = generator.choice(width, max(width // 4, 1), replace=False)
    ranks = pd.DataFrame(cells[:, generator.choice(whole, width)]).rank(pct=True).to_numpy()
    chances = expit(6 * (ranks - 0.5) * generator.choice([-1, 1], width))
    chances[:, whole] = 0
    return generator.random((count, width)) < chances * HIDDEN_SHARE / chances.mean()


def miss_forest(cells: np.ndarray, is_category: np.ndarray, rounds: int = 5) -> np.ndarray:
    """Stekhoven and Bühlmann (2012), with their stopping rule and their forests' defaults."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    empty, frame = np.isnan(cells), pd.DataFrame(cells)
    filled = np.where(empty, np.where(is_category, frame.mode().iloc[0], frame.mean()), cells)
    before = np.full(2, np.inf)
    for _ in range(rounds):
        last = filled.copy()
        for x in (x for x in np.argsort(empty.sum(axis=0)) if empty[:, x].any()):
            kind = RandomForestClassifier if is_category[x] else RandomForestRegressor
            forest = kind(
                100,
                max_features="sqrt",
                min_samples_leaf=1 if is_category[x] else 5,
                random_state=0,
            )
            others, known = np.delete(filled, x, axis=1), ~empty[:, x]
            filled[~known, x] = forest.fit(others[known], cells[known, x]).predict(others[~known])
        moved = filled - last
        change = np.array([(moved[:, is_category] != 0).sum(), (moved[:, ~is_category] ** 2).sum()])
        if (change >= before).all():
            return last
        before = change
    return filled


def ridges(cells: np.ndarray) -> np.ndarray:
    """IterativeImputer, on the categories' numbers: one-hot columns would only copy each other."""
    with warnings.catch_warnings(action="ignore"):
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        low, high = np.nanmin(cells, axis=0), np.nanmax(cells, axis=0)
        return IterativeImputer(min_value=low, max_value=high, random_state=0).fit_transform(cells)


def imputation(truth: pd.DataFrame, name: str, kind: str, options: argparse.Namespace) -> dict:
    categories = CATEGORIES[name]
    cells, is_category = as_numbers(truth, truth, categories), truth.columns.isin(categories)
    empty = gaps(cells, kind, np.random.default_rng(options.seed))
    empty[empty.all(axis=1)] = False
    frame, gappy = truth.mask(empty), np.where(empty, np.nan, cells)
    model = mfng.fit(frame, time_budget=options.seconds, seed=options.seed)
    guesses = {
        "mfng": as_numbers(mfng.impute(model, frame), truth, categories),
        "forest": miss_forest(gappy, is_category),
        "ridge": ridges(gappy),
    }
    found, scored = {}, empty.any(axis=0)
    for method, filled in guesses.items():
        errors = np.where((cells % 1 == 0).all(axis=0), filled.round(), filled) - cells
        counts = np.maximum(empty.sum(axis=0), 1)
        right = ((errors == 0) & empty).sum(axis=0) / counts
        off = np.sqrt((errors**2 * empty).sum(axis=0) / counts) / cells.std(axis=0)
        found[method] = [right[is_category & scored].tolist(), off[~is_category & scored].tolist()]
    tested = empty & (truth.nunique() > MANY_VALUES).to_numpy()
    some = np.random.default_rng(1).permutation(np.flatnonzero(tested.any(axis=1)))
    some = some[: options.interval_rows]
    drawn = [as_numbers(x, truth, categories) for x in mfng.impute(model, frame.iloc[some], DRAWS)]
    low, high = np.quantile(drawn, [0.05, 0.95], axis=0)
    return found | {"held": ((low <= cells[some]) & (cells[some] <= high))[tested[some]].tolist()}


def copula(cells: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """The columns' own values, joined by the correlations of their normal scores."""
    scores = ndtri(pd.DataFrame(cells).rank().to_numpy() / (len(cells) + 1))
    drawn = ndtr(generator.multivariate_normal(0 * cells[0], np.corrcoef(scores.T), count))
    return np.take_along_axis(np.sort(cells, axis=0), (drawn * len(cells)).astype(int), axis=0)


def samples(truth: pd.DataFrame, name: str, options: argparse.Namespace) -> dict:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_score

    generator = np.random.default_rng(options.seed)
    order, count = generator.permutation(len(truth)), min(len(truth) * 3 // 10, 2000)
    train, real = truth.iloc[order[count:]], truth.iloc[order[:count]]
    model = mfng.fit(train, time_budget=options.seconds, seed=options.seed)
    train, real, ours = (
        as_numbers(x, truth, CATEGORIES[name]) for x in (train, real, mfng.sample(model, 3 * count))
    )

    def area(made: np.ndarray) -> float:
        labels, judge = np.repeat([0, 1], count), HistGradientBoostingClassifier(random_state=0)
        mixed = (np.vstack([real, part]) for part in np.split(made, 3))
        return np.mean([cross_val_score(judge, x, labels, scoring="roc_auc") for x in mixed])

    outside = int(((ours < train.min(axis=0)) | (ours > train.max(axis=0))).sum())
    return {"mfng": area(ours), "copula": area(copula(train, 3 * count, generator)), "out": outside}


def run(options: argparse.Namespace) -> str:
    tables, filled, drawn = {x: read(x, options) for x in options.names}, [], []
    for kind in ("random", "dependent"):
        lines = []
        for name, truth in tables.items():
            found = remembered(
                options.out / f"{name}_{kind}.json",
                lambda truth=truth, name=name, kind=kind: imputation(truth, name, kind, options),
            )
            parts = [*(found[x][part] for part in (0, 1) for x in IMPUTERS), found["held"]]
            lines.append([np.mean(x) if x else np.nan for x in parts])
        for name, line in zip([*tables, "Mean"], [*lines, np.nanmean(lines, axis=0)], strict=True):
            filled.append([name, kind, *(f"{x:.3f}".replace("nan", "") for x in line)])
    for name, truth in tables.items():
        found = remembered(
            options.out / f"{name}_samples.json",
            lambda truth=truth, name=name: samples(truth, name, options),
        )
        drawn.append([name, f"{found['mfng']:.2f}", f"{found['copula']:.2f}", found["out"]])
    header = [f"{what}: {x}" for what in ("Right", "Off") for x in IMPUTERS.values()]
    return "\n\n".join(
        [
            markdown(["Table", "Gaps", *header, "In 90% intervals"], filled),
            markdown(["Table", "AUC: mfng", "AUC: copula", "Cells out of range"], drawn),
        ]
    )
