"""Learned properties: the transform under which each is trained, and the bounds of its predictions."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ocnet.arrays import Array
from ocnet.units import PHOTON_EV_NM

_MIN_PHOTON_ENERGY_EV = 0.4


@dataclass(frozen=True)
class Target:
    """One property that a model predicts."""

    name: str
    # "energy": a wavelength is trained as a photon energy. "logarithm": asinh(value / knee).
    scale: Literal["linear", "energy", "logarithm"] = "linear"
    low: float | None = None  # predictions are clipped to [low, high]
    high: float | None = None
    knee: float = 1.0
    magnitude: bool = False  # the sign is an arbitrary phase, so the absolute value is trained
    header: str = ""  # of the training table's column

    def remove_phase(self, values: Array) -> Array:
        """Return the absolute `values` if their sign is an arbitrary phase, and otherwise `values`."""
        return np.abs(values) if self.magnitude else values

    @property
    def standard_unit_size(self) -> float:
        """One standard unit of the property in this target's unit. Only older models have `plqy_percent`."""
        return 100.0 if self.name == "plqy_percent" else 1.0

    def transform(self, values: Array) -> Array:
        """Map `values` from the property's unit to the training scale."""
        if self.scale == "energy":
            return PHOTON_EV_NM / values
        return np.arcsinh(values / self.knee) if self.scale == "logarithm" else values

    def invert_transform(self, transformed: Array) -> Array:
        """Map `transformed` from the training scale to the property's unit, clipped to its bounds."""
        if self.scale == "energy":
            return PHOTON_EV_NM / np.maximum(transformed, _MIN_PHOTON_ENERGY_EV)
        values = self.knee * np.sinh(transformed) if self.scale == "logarithm" else transformed
        return np.clip(values, self.low, self.high)

    def compute_loss_weights(self, values: Array) -> Array:
        """Return a weight for each of `values`. An energy error is weighted by |dλ/dE| ∝ λ², as a wavelength error."""
        return values**2 / np.nanmean(values**2) if self.scale == "energy" else np.ones_like(values)


def serialize_target(target: Target) -> dict[str, Any]:
    """Return `target` under the keys that `card.json` and the data set digest store."""
    return {
        "name": target.name,
        "scale": target.scale,
        "low": target.low,
        "high": target.high,
        "knee": target.knee,
        "magnitude": target.magnitude,
        "header": target.header,
    }


def deserialize_target(stored: dict[str, Any]) -> Target:
    """Rebuild a target from `stored`, the result of `serialize_target`."""
    return Target(*(stored[key] for key in ("name", "scale", "low", "high", "knee", "magnitude", "header")))


KNOWN_TARGETS = {
    target.name: target
    for target in (
        Target("absorption_nm", "energy"),
        Target("emission_nm", "energy"),
        Target("plqy", low=0, high=1),
        Target("pce_percent", low=0, high=100),
        Target("lifetime_ns", "logarithm", low=0, knee=0.1),
        *(Target(name, low=0) for name in ("fwhm_nm", "gap_ev", "hole_reorg_ev", "electron_reorg_ev")),
        *(Target(name) for name in ("homo_ev", "lumo_ev", "s0s1_ev", "s0t1_ev", "vertical_ip_ev", "vertical_ea_ev")),
    )
}


def infer_target(name: str, values: Array, is_dimer_property: bool) -> Target:
    """Return the target for the column `name` with the finite `values`.

    If `is_dimer_property`, an unknown column is treated as a coupling, which spans orders of magnitude.
    """
    if name in KNOWN_TARGETS or not is_dimer_property:
        return KNOWN_TARGETS.get(name, Target(name))
    # The knee is stored in the model, so it is rounded: the median itself is one of the user's values.
    target = Target(name, "logarithm", knee=float(f"{np.median(np.abs(values)):.0e}") or 1.0)
    if 0.2 < np.mean(values < 0) < 0.8:  # A sign that is negative about half of the time is an orbital phase.
        return replace(target, low=0, magnitude=True)
    return replace(target, low=0) if values.min() >= 0 else target
