"""What this field looks at: contacts, mutations, correlations and principal components."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse.linalg import LinearOperator, eigsh

from mfng.coding.rows import Rows
from mfng.families.correlations import STANDARD_CHAINS, correlations, one_hot, standard_pearson
from mfng.plots.style import panels

MIN_SEPARATION = 5
_POINTS = 20_000


def contact_map(contacts: pd.DataFrame) -> Figure:
    sites = int(contacts.j.max())
    best = contacts[contacts.j - contacts.i >= MIN_SEPARATION].head(sites)
    scores = np.full((sites, sites), np.nan)
    scores[contacts.j - 1, contacts.i - 1] = contacts.score
    figure, [panel] = panels(1, width=6.6, height=5.6)
    image = panel.imshow(
        scores, cmap="Reds", vmin=0, vmax=best.score.max() if len(best) else None,
        extent=(0.5, sites + 0.5, sites + 0.5, 0.5), interpolation="nearest",
    )  # fmt: skip
    panel.scatter(best.j, best.i, s=np.clip(60_000 / sites**2, 3, 60), c="k", marker="s", lw=0)
    title = f"Contacts: all scores, and the best {len(best)} with |i - j| > {MIN_SEPARATION - 1}"
    panel.set(title=title, xlabel="site", ylabel="site")
    figure.colorbar(image, ax=panel, label="corrected norm of the couplings", shrink=0.8)
    return figure


def mutation_map(mutations: pd.DataFrame) -> Figure:
    parts = mutations.mutant.str.extract(r"(?P<old>\D)(?P<site>\d+)(?P<new>\D)").astype(
        {"site": int}
    )
    table = parts.assign(change=mutations.delta_log_p).pivot(
        index="new", columns="site", values="change"
    )
    wild = parts.groupby("site").old.first()
    table = table.reindex(
        index=sorted({*table.index, *wild}), columns=range(1, wild.index.max() + 1)
    )
    height, sites = table.shape
    figure, [panel] = panels(1, width=np.clip(2 + 0.16 * sites, 6, 18), height=1.8 + 0.16 * height)
    limit = table.abs().max(axis=None) or 1
    image = panel.imshow(
        table, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest",
        extent=(0.5, sites + 0.5, height - 0.5, -0.5),
    )  # fmt: skip
    panel.scatter(wild.index, table.index.get_indexer(wild), s=6, c="k")
    panel.set_yticks(range(height), table.index)
    panel.set(
        title="Single substitutions (dots: the wild type)", xlabel="site", ylabel="new letter"
    )
    figure.colorbar(image, ax=panel, label="change of log p", pad=0.01)
    return figure


def comparison(rows: Rows, samples: np.ndarray) -> Figure:
    """``samples`` holds codes."""
    letters, generator = len(rows.columns[0].values), np.random.default_rng(0)
    weights = np.ones(len(rows)) if (own := rows.table.row_weights) is None else own
    codes, shares = rows.codes(slice(None)), weights / weights.sum()
    data, model = correlations(codes, letters, shares), correlations(samples, letters)
    figure, (pairs, *planes) = panels(3, width=4.2, height=4.2)
    shown = np.argsort(-abs(data) - abs(model))[:_POINTS]
    pairs.scatter(data[shown], model[shown], s=3, alpha=0.4, lw=0)
    pairs.axline((0, 0), slope=1, c="0.5", lw=1)
    pearson = standard_pearson(data, samples, letters)
    title = f"Two-site correlations\nPearson {pearson:.3f}, as for {STANDARD_CHAINS:,} samples"
    pairs.set(title=title, xlabel="natural sequences", ylabel=f"{len(samples):,} samples")

    natural = one_hot(codes, letters)
    mean, width = shares @ natural, natural.shape[1]
    covariance = LinearOperator(
        (width, width), lambda x: shares * (natural @ x) @ natural - mean * (mean @ x), dtype=float
    )
    axes = eigsh(covariance, 2, v0=generator.random(width))[1][:, ::-1]
    drawn = natural[generator.choice(len(codes), len(samples), p=shares)], one_hot(samples, letters)
    for index, (panel, name) in enumerate(
        zip(planes, ["Natural, by weight", "Sampled"], strict=True)
    ):
        panel.scatter(*(drawn[index] @ axes - mean @ axes).T, s=5, alpha=0.4, lw=0, c=f"C{index}")
        panel.set(title=name, xlabel="principal component 1", ylabel="principal component 2")
    planes[1].sharex(planes[0])
    planes[1].sharey(planes[0])
    planes[0].autoscale()
    return figure
