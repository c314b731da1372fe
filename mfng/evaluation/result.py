"""The result of an evaluation, which says what kind of figure each number is."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Evaluation:
    """Nats a row. `method` is how log Z was found, and `hidden_method` how the hidden units and
    missing cells were summed. `reliable` means that no check failed; `doubts` lists those that did.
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

    def _as_json(self) -> dict[str, Any]:
        always = ("log_likelihood", "hidden_method")
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in asdict(self).items()
            if name != "per_row" and (value is not None or name in always)
        }

    @property
    def _kind(self) -> str:
        if self.is_lower_bound:
            return "a lower bound" if self.method == "exact" else "an estimate of a lower bound"
        return "exact" if self.method == self.hidden_method == "exact" else "an estimate"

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
                f"({self._kind}{'' if self.reliable else ', UNRELIABLE'})",
                f"hidden units    {hidden[str(self.hidden_method)]}",
            ]
        if self.method == "exact":
            lines.append(f"log Z           {self.log_z:.9f} (exact)")
        elif self.log_z_stderr is not None:
            lines += [
                f"log Z           {self.log_z:.3f} +/- {self.log_z_stderr:.3f} (an estimate: the "
                f"larger of forward {self.log_z_forward:.3f} and reverse {self.log_z_reverse:.3f})",
                f"AIS             {self.ais_steps:,} temperatures, effective sample size "
                f"{self.effective_samples:.0f}",
            ]
        if self.doubts:
            lines.append(
                f"unreliable      {'; '.join(self.doubts)}. Raise --max-steps or --chains."
            )
        elif self.method == "ais":
            lines.append("reliable        no check failed")
        return "\n".join(lines)
