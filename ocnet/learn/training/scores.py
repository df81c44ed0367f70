"""Error metrics of predictions against reference values."""

import numpy as np
import polars as pl

from ocnet.arrays import Array

METRIC_NAMES = ("mae", "rmse", "r2", "spearman", "coverage")


def compute_scores(reference: Array, values: Array, lows: Array, highs: Array) -> dict[str, float]:
    """Score one target's predicted `values` and intervals (`lows`, `highs`) against `reference`.

    Returns:
        `rows`, the count of rows that have both values; and unless it is 0, each of `METRIC_NAMES`.
    """
    rows = np.isfinite(reference) & np.isfinite(values)
    if not rows.any():
        return {"rows": 0}
    reference, errors = reference[rows], values[rows] - reference[rows]
    return {
        "rows": len(reference),
        "mae": np.abs(errors).mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "spearman": pl.select(pl.corr(pl.Series(reference), pl.Series(values[rows]), method="spearman")).item(),
        "r2": 1 - np.mean(errors**2) / reference.var() if reference.var() else np.nan,
        "coverage": np.mean((lows[rows] <= reference) & (reference <= highs[rows])),
    }


def compute_mae(reference: Array, values: Array) -> float | None:
    """Return the mean absolute error of `values` over the rows that also have a `reference`, or None if none has."""
    errors = np.abs(values - reference)
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else None
