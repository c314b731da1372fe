"""The result of an evaluation, which says what kind of figure each number is."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns. Figures are in nats a row, and printing it says what kind each is.

    Attributes:
        log_likelihood: The mean over the rows, or None without data.
        log_z: For p*(all zeros) = 1. By AIS, Bennett's ratio of both directions. For a conditional
            model, the mean over the rows.
        method: How log Z was found: "exact" or "ais".
        hidden_method: How hidden units and missing cells were summed: "exact", "mean_field" or
            "ais".
        is_lower_bound: Whether that was by the mean-field bound.
        reliable: Whether no check of log Z failed.
        doubts: The checks that did, in words.
        rows: How many were scored.
        log_z_forward: The estimate of AIS from independent units to the model.
        log_z_reverse: That of AIS from the data back to independent units.
        log_z_stderr: The standard error of `log_z`.
        log_z_lower_bound: The best mean-field bound on log Z.
        effective_samples: Of the chains, in the worse direction.
        ais_steps: Temperatures of the last run.
        per_row: Each row's log-likelihood.
        log_z_interval: The 95% interval of log Z, widened by whatever the checks found.

    Example:
        >>> import mfng
        >>> result = mfng.evaluate(mfng.BoltzmannMachine(2), [[0, 1], [1, 1]])
        >>> result.method, result.reliable, result.per_row.round(3).tolist()
        ('exact', True, [-1.386, -1.386])
    """

    log_likelihood: float | None
    log_z: float
    method: str
    hidden_method: str | None
    is_lower_bound: bool
    reliable: bool
    doubts: tuple[str, ...]
    rows: int
    log_z_forward: float | None = None
    log_z_reverse: float | None = None
    log_z_stderr: float | None = None
    log_z_lower_bound: float | None = None
    effective_samples: float | None = None
    ais_steps: int | None = None
    per_row: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    log_z_interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        hidden = {
            "exact": "exact",
            "mean_field": "mean-field lower bound",
            "ais": "estimated by clamped AIS, which errs low",
        }
        lines = []
        if self.log_likelihood is not None:
            lines += [
                f"log-likelihood  {self.log_likelihood:.3f} nats a row, over {self.rows:,} rows "
                f"({kind_of_figure(self)}{'' if self.reliable else ', UNRELIABLE'})",
                f"hidden units    {hidden[str(self.hidden_method)]}",
            ]
        if self.method == "exact":
            lines.append(f"log Z           {self.log_z:.9f} (exact)")
        elif self.log_z_interval is not None:
            low, high = self.log_z_interval
            lines += [
                f"log Z           {self.log_z:.3f} +/- {self.log_z_stderr:.3f} (an estimate; 95% "
                f"interval {low:.3f} to {high:.3f})",
                f"AIS             {self.ais_steps:,} temperatures; forward alone "
                f"{self.log_z_forward:.3f}, reverse alone {self.log_z_reverse:.3f}",
            ]
        if self.doubts:
            lines.append(
                f"unreliable      {'; '.join(self.doubts)}. Raise --max-steps or --repeats."
            )
        elif self.method == "ais":
            lines.append("reliable        no check failed")
        return "\n".join(lines)


def as_json(result: Evaluation) -> dict[str, Any]:
    always = ("log_likelihood", "hidden_method")
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in asdict(result).items()
        if name != "per_row" and (value is not None or name in always)
    }


def kind_of_figure(result: Evaluation) -> str:
    if result.is_lower_bound:
        return "a lower bound" if result.method == "exact" else "an estimate of a lower bound"
    return "exact" if result.method == result.hidden_method == "exact" else "an estimate"


def only_log_z(log_z: float, doubts: Sequence[str] = (), **ais: Any) -> Evaluation:
    """Before any row is scored."""
    method = "ais" if ais else "exact"
    return Evaluation(None, log_z, method, None, False, not doubts, tuple(doubts), 0, **ais)
