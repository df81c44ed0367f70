"""One round of active learning: fit surrogates to the results so far, search, and select the next batch."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from random import Random

import polars as pl

from ocnet.arrays import Array
from ocnet.design.candidate import Candidate
from ocnet.design.goals import Goal, add_derived_columns, meets_goals, validate_goals
from ocnet.design.scoring import build_candidate_table
from ocnet.design.search import Estimator, SearchResult, score_pool, search_space
from ocnet.design.settings import DesignSettings
from ocnet.design.space import DesignSpace
from ocnet.design.surrogate import MIN_ROW_COUNT, Surrogate
from ocnet.errors import InputError

# Consecutive rounds see the same observations and the same pool.
get_candidate = lru_cache(maxsize=100_000)(Candidate.from_smiles)


def propose_round(
    goals: Sequence[Goal],
    observations: pl.DataFrame,
    count: int,
    settings: DesignSettings,
    seed: int,
    pool: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Propose the next molecules to measure or label. The result depends only on the arguments.

    Args:
        goals: The goals.
        observations: `smiles`, in standard form, and each of `list_source_columns(goals)`, with null where a molecule
            has no value. None of these molecules is proposed. With fewer than three values in a column, the batch is
            a diverse random sample.
        count: The batch size.
        settings: The design space.
        seed: The random seed. Use another for each round.
        pool: Standard SMILES to choose from, instead of searching the design space.

    Returns:
        Up to `count` rows, best first: `smiles`, each goal's column with `_lo` and `_hi`, `chance`, `meets_goals`,
        `in_domain`, `sa_score` and `parent_smiles`. The estimates are null for a random sample.

    Raises:
        InputError: The goals or the leads are invalid, or there is no new molecule to propose.
    """
    validate_goals(goals)
    columns = [goal.column for goal in goals]
    if observations.is_empty():
        observations = pl.DataFrame(schema={"smiles": pl.String} | dict.fromkeys(columns, pl.Float64))
    observations = add_derived_columns(observations).select("smiles", pl.col(columns).cast(pl.Float64).fill_nan(None))
    observations = observations.sort(pl.all())
    surrogates = fit_surrogates(observations)
    fitted_goals = goals if len(surrogates) == len(goals) else []
    candidates = None if pool is None else [get_candidate(smiles) for smiles in dict.fromkeys(pool)]
    estimate = partial(apply_surrogates, surrogates)
    batch = search_batch(fitted_goals, estimate, observations, count, DesignSpace(settings), Random(seed), candidates)
    if not fitted_goals:
        return build_candidate_table(batch.candidates, pl.DataFrame(), goals)
    return batch.scorer.rank(batch.candidates, batch.estimates)


def search_batch(
    goals: Sequence[Goal],
    estimate: Estimator,
    observations: pl.DataFrame,
    count: int,
    space: DesignSpace,
    rng: Random,
    pool: Sequence[Candidate] | None,
) -> SearchResult:
    """Select up to `count` candidates that are not in `observations`, from `pool` or else by searching `space`.

    `estimate` gives the columns of `goals`; `rng` drives the search and breaks ties.

    Raises:
        InputError: There is no new molecule.
    """
    observed_smiles = observations["smiles"].unique(maintain_order=True)
    used_scaffolds: set[str] = set()
    if pool is not None:
        excluded = set(observed_smiles)
        if not (remaining := [candidate for candidate in pool if candidate.smiles not in excluded]):
            raise InputError(f"All {len(pool):,} usable candidates are among the measured molecules.")
        rng.shuffle(remaining)
        result = score_pool(remaining, goals, estimate, observations)
    else:
        if ranges := [goal for goal in goals if not goal.direction and goal.column in observations.columns]:
            hits = observations.filter(meets_goals(observations, ranges))["smiles"]
            used_scaffolds = {get_candidate(smiles).scaffold for smiles in hits}
        observed = [get_candidate(smiles) for smiles in observed_smiles]
        result = search_space(space, goals, estimate, observations, observed, rng, used_scaffolds)
    return result.take(result.select_indices(count, used_scaffolds))


def fit_surrogates(observations: pl.DataFrame, baselines: Mapping[str, Array] | None = None) -> dict[str, Surrogate]:
    """Fit each column of `observations` that has at least three values, on its `smiles` and any `baselines`."""
    surrogates = {}
    for column in observations.drop("smiles").columns:
        has_value = observations[column].is_not_null()
        if has_value.sum() >= MIN_ROW_COUNT:
            rows = observations.filter(has_value)
            baseline = baselines[column][has_value.to_numpy()] if baselines and column in baselines else None
            surrogates[column] = Surrogate(
                column, list(map(get_candidate, rows["smiles"])), rows[column].to_numpy(), baseline
            )
    return surrogates


def apply_surrogates(
    surrogates: Mapping[str, Surrogate], candidates: Sequence[Candidate], predictions: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Return the estimate frame of `candidates`: the `predictions` of models, if any, updated by `surrogates`."""
    estimates = pl.DataFrame({"in_domain": [True] * len(candidates)}) if predictions is None else predictions
    for column, surrogate in surrogates.items():
        baseline = estimates[column].to_numpy() if column in estimates.columns else None
        learned = surrogate.predict(candidates, baseline)
        estimates = estimates.with_columns(
            learned.with_columns(in_domain=learned["in_domain"] & estimates["in_domain"])
        )
    return estimates
