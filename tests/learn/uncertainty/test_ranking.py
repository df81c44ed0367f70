import math

import numpy as np
import polars as pl
import pytest

from ocnet.learn.uncertainty.ranking import compute_goal_probability, rank_by_goals


@pytest.mark.parametrize(
    ("minimum", "maximum", "expected"),
    [(440, 490, 0.9), (450, math.inf, 0.5), (-math.inf, 440, 0.05), (490, math.inf, 0.05), (-math.inf, math.inf, 1)],
)
def test_goal_probability_matches_quantiles_of_asymmetric_interval(minimum, maximum, expected):
    values, lows, highs = np.array([[450.0], [440.0], [490.0]])
    assert compute_goal_probability(values, lows, highs, minimum, maximum) == pytest.approx([expected])


def test_rank_by_goals_multiplies_probabilities_and_filters_unreachable_molecules():
    rows = [
        ("uncertain", "nm", 460, 450, 470), ("uncertain", "plqy", 0.5, 0.3, 0.7),
        ("certain", "nm", 460, 459.9, 460.1), ("certain", "plqy", 0.7, 0.5, 0.9), ("certain", "other", 1, 0, 2),
        ("marginal", "nm", 471, 460, 480), ("marginal", "plqy", 1, 1, 1),
        ("unreachable", "nm", 500, 490, 510), ("unreachable", "plqy", 0.9, 0.8, 1),
        ("incomplete", "nm", 460, 459, 461),
    ]  # fmt: skip
    schema = {"molecule_id": pl.String, "property": pl.String} | dict.fromkeys(("value", "lo", "hi"), pl.Float64)
    ranking = rank_by_goals(pl.DataFrame(rows, schema, orient="row"), {"nm": (450, 470), "plqy": (0.5, math.inf)})
    assert ranking["molecule_id", "meets_goals"].rows() == [("certain", True), ("uncertain", True), ("marginal", False)]
    assert ranking["chance"][:2].to_list() == pytest.approx([0.95, 0.9 * 0.5])


def test_rank_by_goals_puts_out_of_domain_molecules_last():
    predictions = pl.DataFrame(
        {"molecule_id": ["a", "b"], "property": "y", "value": [5.0, 1.0], "in_domain": [False, None]}
    ).with_columns(lo=pl.col("value") - 1, hi=pl.col("value") + 1)
    assert rank_by_goals(predictions, {"y": (1, math.inf)})["molecule_id", "in_domain"].rows() == [
        ("b", True),
        ("a", False),
    ]
