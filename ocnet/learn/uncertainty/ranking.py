"""Ranking molecules by the probability that their true values meet some goals."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ocnet.arrays import Array

_ODDS_AT_INTERVAL_END = 19  # 5% of the probability lies beyond each end of a 90% interval.


def compute_goal_probability(
    values: Array, lows: Array, highs: Array, minimum: Array | float, maximum: Array | float
) -> Array:
    """Return the probability that each true value lies between `minimum` and `maximum`, which may be infinite.

    A prediction is modeled as a logistic distribution on each side of its median in `values`, scaled so that `lows`
    and `highs` are the 5% and 95% quantiles.
    """

    def compute_cdf(bound: Array | float) -> Array:
        half_widths = np.maximum(np.where(bound > values, highs - values, values - lows), 1e-9)
        return 0.5 * (1 + np.tanh(0.5 * np.log(_ODDS_AT_INTERVAL_END) * (bound - values) / half_widths))

    return compute_cdf(maximum) - compute_cdf(minimum)


def rank_by_goals(
    predictions: pl.DataFrame, goals: Mapping[str, tuple[float, float]], id_column: str = "molecule_id"
) -> pl.DataFrame:
    """Rank the molecules whose intervals overlap all `goals`.

    Args:
        predictions: One row for each molecule and property: `id_column`, `property`, `value`, `lo` and `hi`, and
            optionally `in_domain`, where null counts as true.
        goals: Each property's minimum and maximum, with an infinity for an open end.
        id_column: Identifies the molecule. One that lacks a prediction for a goal is not ranked.

    Returns:
        `id_column`, `meets_goals` (all predicted values do) and `chance` (the probability that all true values do,
        if their errors are independent), with `in_domain` (all rows are) if given, in the order of `sort_ranking`.
    """
    schema = {"property": pl.String, "minimum": pl.Float64, "maximum": pl.Float64}
    bounds = pl.DataFrame([(name, *goal) for name, goal in goals.items()], schema, orient="row")
    rows = predictions.join(bounds, "property")
    columns = (rows[name].cast(pl.Float64).to_numpy() for name in ("value", "lo", "hi", "minimum", "maximum"))
    molecules = (
        rows.with_columns(chance=compute_goal_probability(*columns))
        .filter(pl.col("hi") >= pl.col("minimum"), pl.col("lo") <= pl.col("maximum"))
        .group_by(id_column)
        .agg(
            pl.col("^in_domain$").fill_null(True).all(),
            meets_goals=pl.col("value").is_between("minimum", "maximum").all(),
            chance=pl.col("chance").log().sum().exp().round(6),  # A product, which polars does not vectorize.
            goal_count=pl.col("property").n_unique(),
        )
    )
    return sort_ranking(molecules.filter(goal_count=len(goals)).drop("goal_count"), id_column)


def sort_ranking(ranking: pl.DataFrame, id_column: str = "molecule_id") -> pl.DataFrame:
    """Sort `ranking` by `in_domain` if present, `meets_goals` and `chance`, best first, and then by `id_column`."""
    keys = [name for name in ("in_domain", "meets_goals", "chance") if name in ranking.columns]
    return ranking.sort(*keys, id_column, descending=[True] * len(keys) + [False])
