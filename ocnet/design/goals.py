"""Design goals: `COLUMN=MIN:MAX`, with either end open, `COLUMN=max` or `COLUMN=min`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ocnet.errors import InputError

# Each derived column is the difference of two others.
DERIVED_COLUMNS = {"s1_t1_gap_ev": ("s0s1_ev", "s0t1_ev")}
# With this correlation of the errors of S1 and T1, 90% of OCELOT's validation gaps lie in the interval of `electronic`.
_ERROR_CORRELATION = 0.4
_DECIMAL_COUNT = 4
_DIRECTIONS = {"max": 1, "min": -1}


@dataclass(frozen=True)
class Goal:
    """A range for `column`, or, if `direction` is 1 or −1, its maximum or minimum."""

    column: str
    minimum: float = -math.inf
    maximum: float = math.inf
    direction: int = 0


def parse_goal(text: str) -> Goal:
    """Parse `text`, such as `emission_nm=450:470`, `gap_ev=:2` or `plqy=max`. Raises InputError if it is invalid."""
    column, _, value = (part.strip() for part in text.rpartition("="))
    if column and value.lower() in _DIRECTIONS:
        return Goal(column, direction=_DIRECTIONS[value.lower()])
    try:
        lower, upper = (end.strip() for end in value.split(":"))
        goal = Goal(column, float(lower or "-inf"), float(upper or "inf"))
    except ValueError:
        goal = Goal("")
    if not goal.column or not goal.minimum < goal.maximum or (math.isinf(goal.minimum) and math.isinf(goal.maximum)):
        raise InputError(
            f"A goal must be COLUMN=MIN:MAX with MIN below MAX and at most one end empty, COLUMN=max or COLUMN=min; "
            f"got {text[:80]!r}."
        )
    return goal


def validate_goals(goals: Sequence[Goal]) -> None:
    """Raise InputError unless `goals` has at least one goal, and at most one for each column."""
    columns = [goal.column for goal in goals]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(f"`goals` must have at least one goal, and at most one for each column; got {columns}.")


def list_source_columns(goals: Sequence[Goal]) -> list[str]:
    """Return the columns of `goals`, with each derived column replaced by those that it is computed from."""
    return list(dict.fromkeys(name for goal in goals for name in DERIVED_COLUMNS.get(goal.column, [goal.column])))


def add_derived_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Add each derived column that `frame` lacks and has the sources of, with an interval if the sources have one."""
    for column, (first, second) in DERIVED_COLUMNS.items():
        if column in frame.columns or not {first, second} <= set(frame.columns):
            continue
        value = pl.col(first) - pl.col(second)
        frame = frame.with_columns(value.round(_DECIMAL_COUNT).alias(column))
        if {f"{first}_lo", f"{second}_lo"} <= set(frame.columns):
            a, b = ((pl.col(f"{name}_hi") - pl.col(f"{name}_lo")) / 2 for name in (first, second))
            half_width = (a * a + b * b - 2 * _ERROR_CORRELATION * a * b).sqrt()
            ends = {f"{column}_lo": value - half_width, f"{column}_hi": value + half_width}
            frame = frame.with_columns(end.round(_DECIMAL_COUNT).alias(name) for name, end in ends.items())
    return frame


def meets_goals(frame: pl.DataFrame, goals: Sequence[Goal]) -> pl.Series:
    """Return for each row of `frame` whether all its values are present and within the ranges of `goals`."""
    is_within = (pl.col(goal.column).fill_nan(None).is_between(goal.minimum, goal.maximum) for goal in goals)
    return add_derived_columns(frame).select(meets_goals=pl.all_horizontal(is_within).fill_null(False)).to_series()
