"""The search for candidates: an evolutionary search in a design space, or the scoring of a given pool."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import polars as pl

from ocnet.arrays import Array
from ocnet.design.candidate import Candidate
from ocnet.design.edits import MoleculeEditor
from ocnet.design.goals import Goal
from ocnet.design.scoring import GoalScorer, select_diverse
from ocnet.design.space import DesignSpace
from ocnet.errors import InputError

Estimator = Callable[[Sequence[Candidate]], pl.DataFrame]
"""Returns the estimate frame of non-empty candidates, as `ocnet.design.scoring` describes it."""

_GENERATED_FRACTION = 0.25
_GENERATION_COUNT = 8
_CHILDREN_PER_PARENT = 6
_MAX_ATTEMPTS_PER_CHILD = 12
_SA_PENALTY, _UNPENALIZED_SA_SCORE = 0.7, 2.5
_EDIT_PENALTY = 0.15  # for each edit of an analogue
_SCAFFOLD_PENALTY = 1.5
_POOL_CHUNK_SIZE = 4096


@dataclass(frozen=True, eq=False)
class SearchResult:
    """New candidates with their estimates. `penalties` is the part of the score that depends only on the structure."""

    candidates: list[Candidate]
    estimates: pl.DataFrame
    penalties: Array
    scorer: GoalScorer
    scaffold_penalty: float

    def select_indices(
        self, count: int, used_scaffolds: Collection[str] = (), bonuses: Array | float = 0.0
    ) -> list[int]:
        """Select up to `count` promising and diverse candidates, avoiding `used_scaffolds`, with added `bonuses`."""
        scores = self.scorer.score(self.estimates) - self.penalties + bonuses
        return select_diverse(self.candidates, scores, count, self.scaffold_penalty, used_scaffolds)

    def take(self, indices: Sequence[int]) -> SearchResult:
        """Return the result with only the candidates at `indices`."""
        candidates, rows = [self.candidates[index] for index in indices], list(indices)
        return SearchResult(candidates, self.estimates[rows], self.penalties[rows], self.scorer, self.scaffold_penalty)


def score_pool(
    pool: Sequence[Candidate], goals: Sequence[Goal], estimate: Estimator, observations: pl.DataFrame
) -> SearchResult:
    """Apply `estimate` to the non-empty `pool`, and score it against `goals` and `observations` without penalties."""
    estimates = pl.concat(
        estimate(pool[start : start + _POOL_CHUNK_SIZE]) for start in range(0, len(pool), _POOL_CHUNK_SIZE)
    )
    return SearchResult(list(pool), estimates, np.zeros(len(pool)), GoalScorer(goals, estimates, observations), 0.0)


def search_space(
    space: DesignSpace,
    goals: Sequence[Goal],
    estimate: Estimator,
    observations: pl.DataFrame,
    observed: Sequence[Candidate],
    rng: Random,
    used_scaffolds: Collection[str] = (),
) -> SearchResult:
    """Evolve candidates: in each generation, edit a diverse selection of the best ones so far.

    Args:
        space: The allowed molecules, and the number to score.
        goals: The goals.
        estimate: The estimator of the goals' columns.
        observations: Known values, as for `GoalScorer`.
        observed: Molecules that can be parents, but are not proposed.
        rng: The source of randomness.
        used_scaffolds: Scaffolds that already meet the goals, and count against a parent.

    Raises:
        InputError: No new molecule satisfies the rules of `space`.
    """
    search_size, editor = space.settings.search_size, MoleculeEditor(rng)
    generated, known = space.sample_starts(round(_GENERATED_FRACTION * search_size), rng)
    known = list({candidate.smiles: candidate for candidate in (*known, *observed)}.values())
    seen = {candidate.smiles for candidate in known}
    candidates = known + [candidate for candidate in generated if candidate.smiles not in seen]
    seen.update(candidate.smiles for candidate in generated)
    # Analogues need their first generation before there is a sample that sets the scale of the scores.
    if space.leads:
        candidates += _generate_children(space.leads, round(_GENERATED_FRACTION * search_size), editor, space, seen)
    if len(candidates) == len(known):
        raise InputError(_describe_empty_space(space))
    estimates = estimate(candidates)
    scorer = GoalScorer(goals, estimates, observations)
    scaffold_penalty = 0.0 if space.leads else _SCAFFOLD_PENALTY
    for remaining_count in range(_GENERATION_COUNT, 0, -1):
        child_count = (search_size + len(known) - len(candidates)) // remaining_count
        result = SearchResult(candidates, estimates, _compute_penalties(candidates, space), scorer, scaffold_penalty)
        bonuses = np.array([0 if space.can_edit(candidate) else -np.inf for candidate in candidates])
        indices = result.select_indices(child_count // _CHILDREN_PER_PARENT + 1, used_scaffolds, bonuses)
        if children := _generate_children([candidates[index] for index in indices], child_count, editor, space, seen):
            candidates, estimates = candidates + children, pl.concat([estimates, estimate(children)])
    result = SearchResult(candidates, estimates, _compute_penalties(candidates, space), scorer, scaffold_penalty)
    return result.take(range(len(known), len(candidates)))


def _generate_children(
    parents: Sequence[Candidate], count: int, editor: MoleculeEditor, space: DesignSpace, seen: set[str]
) -> list[Candidate]:
    """Return up to `count` edits of `parents` that `space` allows and that are not in `seen`, which is updated."""
    children: list[Candidate] = []
    parent_smiles = [parent.smiles for parent in parents]
    for attempt in range(_MAX_ATTEMPTS_PER_CHILD * count if parents else 0):
        parent = parents[attempt % len(parents)]
        if (smiles := editor.mutate(parent.smiles, parent_smiles)) and smiles not in seen:
            seen.add(smiles)
            if child := space.build_candidate(smiles, parent):
                children.append(child)
                if len(children) == count:
                    break
    return children


def _compute_penalties(candidates: Sequence[Candidate], space: DesignSpace) -> Array:
    sa_scores, edit_counts = np.array([(candidate.sa_score, candidate.edit_count) for candidate in candidates]).T
    return _SA_PENALTY * np.maximum(sa_scores - _UNPENALIZED_SA_SCORE, 0) + _EDIT_PENALTY * edit_counts * bool(
        space.leads
    )


def _describe_empty_space(space: DesignSpace) -> str:
    settings = space.settings
    scores = ", ".join(f"{lead.sa_score:g}" for lead in space.leads)
    return (
        f"No new molecule satisfies `max_sa_score` {settings.max_sa_score:g} and the other rules within `search_size` "
        f"{settings.search_size}. "
        + (f"The leads' own scores are {scores}; an edit needs an aromatic ring." if scores else "")
    ).strip()
