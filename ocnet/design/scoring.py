"""From estimates to a choice: the search score, the selection of a diverse batch, and the final ranking.

An estimate frame has one row per candidate: each goal's column with `_lo` and `_hi`, and `in_domain`.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ocnet.arrays import Array
from ocnet.design.candidate import Candidate, compute_similarities, stack_fingerprints
from ocnet.design.goals import Goal, meets_goals
from ocnet.learn.uncertainty.ranking import compute_goal_probability, sort_ranking

# Scores and penalties are in units of log probability.
_MIN_PROBABILITY = 1e-6
_LINEAR_TAIL_START, _LINEAR_TAIL_SLOPE = 4.0, 3.0  # in interval half-widths; continues log P below `_MIN_PROBABILITY`
_WIDTH_FRACTION = 0.35  # of the typical interval; narrower, so that the estimate itself is drawn into the range
_MARGIN_WEIGHT = 0.3
_OUT_OF_DOMAIN_PENALTY = 1.5
_SIMILARITY_PENALTY, _UNPENALIZED_SIMILARITY = 2.0, 0.5
_REFERENCE_QUANTILE = 0.99
_MIN_SHORTLIST_SIZE, _SHORTLIST_FACTOR = 1000, 20


class GoalScorer:
    """Scores estimates against goals.

    A maximum or minimum is treated as the range beyond a reference value: the best observation, or else the 99th
    percentile of `sample`.

    Args:
        goals: The goals.
        sample: Estimates of typical candidates, which set the scale of each column.
        observations: Known values. For a goal whose column is here the score is the probability of meeting it, so
            uncertain candidates get explored. For any other, uncertainty and the domain count against a candidate.
    """

    def __init__(self, goals: Sequence[Goal], sample: pl.DataFrame, observations: pl.DataFrame) -> None:
        self._goals = goals
        self._explored_columns = set(observations.columns)
        self._ranges, self._scales = [], []
        for goal in goals:
            values, lows, highs = (array[np.isfinite(array)] for array in _get_estimates(sample, goal.column))
            if not len(values):
                values = lows = highs = np.zeros(1)
            self._scales.append(max(float(np.median(highs - lows)) / 2, 0.1 * float(values.std()), 1e-12))
            if goal.direction:
                is_observed = goal.column in self._explored_columns
                known = observations[goal.column].drop_nulls().to_numpy() if is_observed else values
                best = float(np.quantile(goal.direction * known, 1 if is_observed else _REFERENCE_QUANTILE))
                goal = replace(goal, minimum=best) if goal.direction > 0 else replace(goal, maximum=-best)
            self._ranges.append(goal)

    def score(self, estimates: pl.DataFrame) -> Array:
        """Return the score of each row of `estimates`: about a log probability, and −∞ if a value is missing."""
        scores = np.zeros(len(estimates))
        for goal, scale in zip(self._ranges, self._scales, strict=True):
            values, lows, highs = _get_estimates(estimates, goal.column)
            distance_unit = scale
            if goal.column not in self._explored_columns:
                scores -= np.log(np.maximum((highs - lows) / (2 * scale), 1))
                if goal.direction:
                    margins = lows - goal.minimum if goal.direction > 0 else goal.maximum - highs
                    scores += _MARGIN_WEIGHT * margins / scale
                # With its own interval, an uncertain candidate outside the range would outscore a certain one.
                distance_unit = _WIDTH_FRACTION * scale
                lows, highs = values - distance_unit, values + distance_unit
            probabilities = compute_goal_probability(values, lows, highs, goal.minimum, goal.maximum)
            distances = np.maximum(goal.minimum - values, values - goal.maximum) / distance_unit
            scores += np.log(probabilities + _MIN_PROBABILITY)
            scores -= _LINEAR_TAIL_SLOPE * np.maximum(distances - _LINEAR_TAIL_START, 0)
        if any(goal.column not in self._explored_columns for goal in self._goals):
            scores -= _OUT_OF_DOMAIN_PENALTY * ~estimates["in_domain"].fill_null(False).to_numpy()
        return np.where(np.isnan(scores), -np.inf, scores)

    def rank(self, candidates: Sequence[Candidate], estimates: pl.DataFrame) -> pl.DataFrame:
        """Return the result table of `candidates` and their `estimates`, best first. Ties keep the given order."""
        probabilities = [
            compute_goal_probability(*_get_estimates(estimates, goal.column), goal.minimum, goal.maximum)
            for goal in self._ranges
        ]
        table = build_candidate_table(candidates, estimates, self._goals).with_columns(
            meets_goals=meets_goals(estimates, self._goals), chance=np.prod(probabilities, axis=0).round(4)
        )
        # Without `in_domain`: it has already counted in the selection, and exploration leaves the domain on purpose.
        return table[sort_ranking(table.select("meets_goals", "chance").with_row_index(), "index")["index"]]


def build_candidate_table(
    candidates: Sequence[Candidate], estimates: pl.DataFrame, goals: Sequence[Goal]
) -> pl.DataFrame:
    """Return the unranked result table of `candidates`. The columns of `goals` that `estimates` lacks are null."""
    names = [goal.column + suffix for goal in goals for suffix in ("", "_lo", "_hi")]
    schema = dict.fromkeys([*names, "chance"], pl.Float64) | dict.fromkeys(["meets_goals", "in_domain"], pl.Boolean)
    empty = pl.Series([None] * len(candidates))
    return pl.DataFrame(
        [
            pl.Series("smiles", [candidate.smiles for candidate in candidates], pl.String),
            *(estimates.get_column(name, default=empty.cast(dtype).alias(name)) for name, dtype in schema.items()),
            pl.Series("sa_score", [candidate.sa_score for candidate in candidates], pl.Float64),
            pl.Series("parent_smiles", [candidate.parent_smiles for candidate in candidates], pl.String),
        ]
    )


def select_diverse(
    candidates: Sequence[Candidate],
    scores: Array,
    count: int,
    scaffold_penalty: float = 0.0,
    used_scaffolds: Collection[str] = (),
) -> list[int]:
    """Greedily select the indices of up to `count` of `candidates` with high finite `scores`, unlike each other.

    A candidate loses score for its similarity to the selected ones, and `scaffold_penalty` for each of them, or of
    `used_scaffolds`, that has its scaffold.
    """
    scaffold_counts = Counter(used_scaffolds)
    scores = scores - scaffold_penalty * np.array([scaffold_counts[candidate.scaffold] for candidate in candidates])
    indices = np.argsort(-scores, kind="stable")[: max(_MIN_SHORTLIST_SIZE, _SHORTLIST_FACTOR * count)]
    indices = indices[np.isfinite(scores[indices])]
    if not len(indices):
        return []
    fingerprints = stack_fingerprints([candidates[index] for index in indices])
    _, scaffolds = np.unique([candidates[index].scaffold for index in indices], return_inverse=True)
    remaining_scores, max_similarities = scores[indices], np.full(len(indices), _UNPENALIZED_SIMILARITY)
    selected = []
    for _ in range(min(count, len(indices))):
        redundancy = (max_similarities - _UNPENALIZED_SIMILARITY) / (1 - _UNPENALIZED_SIMILARITY)
        best = int(np.argmax(remaining_scores - _SIMILARITY_PENALTY * redundancy))
        selected.append(int(indices[best]))
        remaining_scores[best] = -np.inf
        remaining_scores[scaffolds == scaffolds[best]] -= scaffold_penalty
        max_similarities = np.maximum(max_similarities, compute_similarities(fingerprints[[best]], fingerprints)[0])
    return selected


def _get_estimates(estimates: pl.DataFrame, column: str) -> tuple[Array, Array, Array]:
    values, lows, highs = (estimates[column + suffix].cast(pl.Float64).to_numpy() for suffix in ("", "_lo", "_hi"))
    return values, lows, highs
