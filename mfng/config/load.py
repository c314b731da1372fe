"""Loading a config file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from mfng.config.build import Builder
from mfng.config.names import refusing_code
from mfng.config.override import apply_override
from mfng.config.parse import fail, parse_file
from mfng.config.pylearn2 import TRANSLATIONS
from mfng.config.saved import load_saved
from mfng.datasets.generated import Features
from mfng.errors import UserError
from mfng.storage.run_folder import RunFolder
from mfng.tables.table import Dataset
from mfng.training.trainer import Trainer


def _driver_variables(path: Path) -> dict[str, str]:
    """What pylearn2's train.py sets for the YAML."""
    return {
        "PYLEARN2_TRAIN_FILE_FULL_STEM": str(path.with_suffix("")),
        "PYLEARN2_TRAIN_FILE_STEM": path.stem,
        "PYLEARN2_TRAIN_BASE_NAME": path.name,
        "PYLEARN2_TRAIN_DIR": os.path.join(path.parent, ""),
    }


def open_config(
    path: Path, overrides: Sequence[str] = (), trust: bool = False
) -> tuple[yaml.Node, Builder]:
    """The file's nodes and a builder for them, for callers that need only a part."""
    root = parse_file(path)
    builder = Builder(
        path.parent,
        lambda name: load_saved(builder.find(name), trust),
        trust,
        {**os.environ, **_driver_variables(path)},
        TRANSLATIONS,
    )
    for assignment in overrides:
        apply_override(root, assignment, builder.resolve)
    return root, builder


def load_config(
    path: str | Path, overrides: Sequence[str] = (), trust: bool = False, no_code: bool = False
) -> Any:
    """Build what a YAML file describes.

    Args:
        path: The file. docs/configs.md describes its dialect.
        overrides: Strings such as "seed=2" or "direction.damping=0.3".
        trust: Let the file call any Python code, not only mfng's classes and their subclasses.
        no_code: Refuse a file that needs a module from beside it, as `load` does.

    Example:
        >>> import pathlib, mfng
        >>> _ = pathlib.Path("rbm.yaml").write_text("!obj:mfng.DBM {layer_sizes: [6, 4]}")
        >>> mfng.load_config("rbm.yaml", ["dtype=float64"]).dtype
        'float64'
    """
    with refusing_code(no_code):
        root, builder = open_config(Path(path), overrides, trust)
        return builder.build(root)


def stage_nodes(root: yaml.Node) -> list[yaml.Node]:
    return list(root.value) if isinstance(root, yaml.SequenceNode) and root.value else [root]


def load_trainers(path: Path, overrides: Sequence[str] = (), trust: bool = False) -> list[Trainer]:
    root, builder = open_config(path, overrides, trust)
    for node in stage_nodes(root):
        if not isinstance(builder.build(node), Trainer):
            raise fail(node, "a config is !obj:mfng.Trainer {...}, or a list of them.")
    return [builder.build(node) for node in stage_nodes(root)]


def run_dataset(folder: Path, trust: bool) -> Dataset:
    """The data of the stage that a run has reached, without building the rest of its config."""
    run = RunFolder(folder)
    root, builder = open_config(run.config, trust=trust)
    stage = stage_nodes(root)[run.read_checkpoint()[0]["phase"]]
    dataset: Dataset = builder.build(builder.entries(stage)["dataset"])
    if isinstance(dataset, Features):
        raise UserError(
            f"{folder} was last trained on another model's features. Name data with --data."
        )
    return dataset


def stored_budgets(folder: Path) -> list[float | None]:
    """Each stage's time budget in a run folder, so that resuming need not repeat -t."""
    if not RunFolder(folder).config.exists():
        return []
    root, builder = open_config(RunFolder(folder).config)
    nodes = [builder.entries(stage).get("time_budget") for stage in stage_nodes(root)]
    return [builder.build(node) if node else None for node in nodes]
