import math

import polars as pl
import pytest

from ocnet.design.goals import Goal, add_derived_columns, list_source_columns, meets_goals, parse_goal
from ocnet.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("emission_nm=450:470", Goal("emission_nm", 450, 470)),
        ("homo_ev = -6.1 : -5.5", Goal("homo_ev", -6.1, -5.5)),
        ("gap_ev=:2", Goal("gap_ev", -math.inf, 2)),
        ("k (T=300)=1e5:", Goal("k (T=300)", 1e5, math.inf)),
        ("yield=MAX", Goal("yield", direction=1)),
        ("cost=min", Goal("cost", direction=-1)),
    ],
)
def test_parse_goal_reads_ranges_and_directions(text, expected):
    assert parse_goal(text) == expected


@pytest.mark.parametrize("text", ["", "x", "x=", "x=:", "x=5", "x=2:1", "x=1:1", "x=nan:1", "x=1:2:3", "=max", "=1:2"])
def test_parse_goal_rejects_invalid_text(text):
    with pytest.raises(InputError, match="COLUMN=MIN:MAX"):
        parse_goal(text)


def test_meets_goals_derives_gap_and_fails_missing_values():
    goals = [parse_goal("s1_t1_gap_ev=:0.3"), parse_goal("s0s1_ev=max")]
    frame = pl.DataFrame({"s0s1_ev": [3.0, 3.0, None, math.nan], "s0t1_ev": [2.8, 2.0, 2.8, 2.8]})
    assert list_source_columns(goals) == ["s0s1_ev", "s0t1_ev"]
    assert meets_goals(frame, goals).to_list() == [True, False, False, False]


def test_derived_interval_lies_between_correlated_and_independent_errors():
    columns = {
        name + end: [value + shift]
        for name, value in (("s0s1_ev", 3), ("s0t1_ev", 2))
        for end, shift in (("", 0.0), ("_lo", -0.3), ("_hi", 0.3))
    }
    row = add_derived_columns(pl.DataFrame(columns)).row(0, named=True)
    assert row["s1_t1_gap_ev"] == 1
    assert 0.2 < row["s1_t1_gap_ev_hi"] - 1 == pytest.approx(1 - row["s1_t1_gap_ev_lo"])
    assert row["s1_t1_gap_ev_hi"] - 1 < math.hypot(0.3, 0.3)
