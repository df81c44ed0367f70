"""`ocnet.design_molecules`: propose the next molecules to make."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
import polars as pl

from ocnet.design.candidate import Candidate
from ocnet.design.goals import add_derived_columns, meets_goals, parse_goal, validate_goals
from ocnet.design.rounds import apply_surrogates, fit_surrogates, search_batch
from ocnet.design.scoring import GoalScorer
from ocnet.design.search import SearchResult
from ocnet.design.settings import DEFAULT_COUNT, DesignSettings
from ocnet.design.space import DesignSpace
from ocnet.design.surrogate import Surrogate
from ocnet.errors import InputError
from ocnet.io.results import STATUS_OK, ResultTable
from ocnet.io.table import Source, read_table
from ocnet.quantum.labels import LabelLevel
from ocnet.workers import WorkerPool
from ocnet.workflows.design_sources import GoalSources, read_observations, read_pool
from ocnet.workflows.label import label
from ocnet.workflows.predict import ModelSelection, predict, predict_in_process
from ocnet.workflows.rows import ResultStream

ProgressCallback = Callable[[str, int, int], None]

_FINALIST_FACTOR, _MIN_EXTRA_FINALIST_COUNT = 4, 10
_LABEL_ROUND_COUNT, _MIN_LABEL_BATCH_SIZE = 4, 20
_MEETS_GOALS_BONUS = 10.0


@dataclass(frozen=True, eq=False)
class DesignResult:
    """The proposed molecules, and what the user must know about them."""

    table: pl.DataFrame
    notes: list[str]


def design_molecules(
    goals: str | Sequence[str],
    count: int = DEFAULT_COUNT,
    settings: DesignSettings | None = None,
    candidates: Source | None = None,
    measured: Source | None = None,
    models: ModelSelection = (),
    solvent: str | None = None,
    level: LabelLevel | None = None,
    seed: int = 0,
    smiles_column: str | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """Propose molecules that meet `goals`. Unusable input rows and unmet goals are reported as warnings.

    Args:
        goals: Each is `COLUMN=MIN:MAX`, with either end open, `COLUMN=max` or `COLUMN=min`.
        count: The number of molecules.
        settings: Leads, their core, and the limits of the search.
        candidates: A pool to choose from, instead of a search. It is not filtered.
        measured: Results to learn from. Their molecules are not proposed.
        models: Models that take precedence over the shipped ones for the columns that they predict.
        solvent: The solvent of the predictions.
        level: Use labels at this level, not a model, for each column that labels have.
        seed: The random seed.
        smiles_column: The structure column of `candidates` and `measured`, if it has no standard name.
        workers: The number of processes. Default: one for each core.

    Returns:
        Best first: `smiles`, each goal's column with `_lo` and `_hi`, `chance`, `meets_goals`, `in_domain`,
        `sa_score`, `parent_smiles`, and the other columns of `candidates`.

    Raises:
        InputError: A goal, a table, a model or a setting is unusable, or there is no molecule to propose.
    """
    result = run_design(
        goals, count, settings, candidates, measured, models, solvent, level, seed, smiles_column, workers
    )
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result.table


def run_design(
    goals: str | Sequence[str],
    count: int,
    settings: DesignSettings | None,
    candidates: Source | None,
    measured: Source | None,
    models: ModelSelection,
    solvent: str | None,
    level: LabelLevel | None,
    seed: int,
    smiles_column: str | None,
    workers: int | None,
    on_progress: ProgressCallback = lambda *_: None,
) -> DesignResult:
    """Run `design_molecules`, with the same arguments, and call `on_progress(task, done_count, total_count)`."""
    parsed_goals = [parse_goal(text) for text in ([goals] if isinstance(goals, str) else goals)]
    space = DesignSpace(settings or DesignSettings())
    if count < 1:
        raise InputError(f"`count` must be at least 1; got {count}.")
    if candidates is not None and space.leads:
        raise InputError("`candidates` and `leads` exclude each other: a pool is used as it is.")
    pool_table, measured_table = (None if s is None else read_table(s, smiles_column) for s in (candidates, measured))
    sources = GoalSources.from_goals(parsed_goals, measured_table, models, level)
    validate_goals(sources.goals)
    estimator = _GoalEstimator(sources, solvent, workers, on_progress)
    notes = list(sources.notes)
    observations, pool, pool_columns = pl.DataFrame(schema={"smiles": pl.String}), None, pl.DataFrame()
    with WorkerPool(workers) as worker_pool:
        if measured_table:
            observations = read_observations(measured_table, sources.measured_headers, worker_pool, notes)
        if pool_table:
            pool, pool_columns = read_pool(pool_table, worker_pool, notes)
    estimator.fit_measured(observations)
    if sources.label_goals:
        finalists = _label_in_rounds(sources, estimator, observations, count, space, Random(seed), pool)
    else:
        extra_count = max((_FINALIST_FACTOR - 1) * count, _MIN_EXTRA_FINALIST_COUNT) if sources.model_paths else 0
        estimator.start_search(len(pool) if pool else space.settings.search_size)
        finalists = search_batch(
            sources.goals, estimator.estimate, observations, count + extra_count, space, Random(seed), pool
        )

    finalists = replace(finalists, estimates=estimator.estimate_accurately(finalists.candidates))
    if sources.label_goals:
        finalists = replace(finalists, scorer=GoalScorer(sources.goals, finalists.estimates, observations))
    # A measured column is explored, so there the probability decides, not the estimate.
    known_goals = [goal for goal in sources.goals if goal.column not in sources.measured_headers]
    bonuses = _MEETS_GOALS_BONUS * meets_goals(finalists.estimates, known_goals).to_numpy() if known_goals else 0.0
    chosen = finalists.take(finalists.select_indices(count, bonuses=bonuses))
    if not chosen.candidates:
        raise InputError(f"No candidate has a value for every goal: {estimator.last_failure}.")
    table = chosen.scorer.rank(chosen.candidates, chosen.estimates)
    if pool:
        rows = {candidate.smiles: row for row, candidate in enumerate(pool)}
        joined = ResultTable(table, {}).join_input_columns(pool_columns[[rows[smiles] for smiles in table["smiles"]]])
        table = table.hstack(joined.drop(table.columns))
    return DesignResult(table, notes + _describe_shortfall(table, count))


class _GoalEstimator:
    """Estimates the goals' columns from the models, the surrogates and the labels computed so far."""

    def __init__(
        self, sources: GoalSources, solvent: str | None, worker_count: int | None, on_progress: ProgressCallback
    ) -> None:
        self._sources, self._solvent, self._worker_count, self._on_progress = (
            sources,
            solvent,
            worker_count,
            on_progress,
        )
        self._label_columns = [goal.column for goal in sources.label_goals]
        self.labels = pl.DataFrame(schema={"smiles": pl.String} | dict.fromkeys(self._label_columns, pl.Float64))
        self.last_failure = "the estimates are missing"
        self._measured_surrogates: dict[str, Surrogate] = {}
        self.label_surrogates: dict[str, Surrogate] = {}
        self._scored_count = self._search_size = 0
        self._predictors = {}
        if sources.model_paths:
            from ocnet.learn.prediction.predictor import load_predictor  # It imports torch.

            self._predictors = {name: load_predictor(path) for name, path in sources.model_paths.items()}
            self._predict(["c1ccccc1"])  # Validates `solvent` and the models before any work.
        elif solvent:
            raise InputError(f"No goal comes from a model, so `solvent` {solvent!r} would have no effect.")

    def fit_measured(self, observations: pl.DataFrame) -> None:
        """Fit the surrogates of the measured columns to `observations`."""
        if observations.width > 1:
            predictions = self._predict(observations["smiles"].to_list())
            baselines = {
                c: predictions[c].to_numpy() for c in self._sources.measured_headers if c in predictions.columns
            }
            self._measured_surrogates = fit_surrogates(observations, baselines)

    def add_labels(self, candidates: Sequence[Candidate]) -> None:
        """Label `candidates`, and refit the surrogates of the label columns."""
        smiles = [candidate.smiles for candidate in candidates]
        rows = self._collect("labels", label.stream(smiles, self._sources.label_level, workers=self._worker_count))
        self.labels = pl.concat([self.labels, add_derived_columns(rows).select(self.labels.columns)])
        self.label_surrogates = fit_surrogates(self.labels)

    def start_search(self, size: int) -> None:
        """Restart the progress count for a search of `size` candidates."""
        self._scored_count, self._search_size = 0, size

    def estimate(self, candidates: Sequence[Candidate]) -> pl.DataFrame:
        """Return the estimate frame of `candidates` from the molecular graph alone."""
        predictions = self._predict([candidate.smiles for candidate in candidates])
        self._scored_count += len(candidates)
        self._on_progress("candidates", min(self._scored_count, self._search_size), self._search_size)
        return apply_surrogates(self._measured_surrogates | self.label_surrogates, candidates, predictions)

    def estimate_accurately(self, candidates: Sequence[Candidate]) -> pl.DataFrame:
        """Return the estimate frame of `candidates` with the models' default inputs, and with their labels."""
        smiles = [candidate.smiles for candidate in candidates]
        # The surrogates were fitted on graph-only predictions, so they must get those.
        estimates = apply_surrogates(self._measured_surrogates, candidates, self._predict(smiles))
        learned = {*self._measured_surrogates, *self._label_columns}
        if columns := [goal.column for goal in self._sources.goals if goal.column not in learned]:
            stream = predict.stream(smiles, self._sources.model_paths, self._solvent, workers=self._worker_count)
            accurate = add_derived_columns(self._collect("finalists", stream))
            in_domain = (
                accurate["in_domain"] & estimates["in_domain"] if self._measured_surrogates else accurate["in_domain"]
            )
            names = [column + suffix for column in columns for suffix in ("", "_lo", "_hi")]
            estimates = estimates.with_columns(*accurate.select(names), in_domain=in_domain)
        labels = pl.DataFrame({"smiles": smiles}).join(self.labels, "smiles", "left", maintain_order="left")
        return estimates.with_columns(
            labels[column].alias(column + suffix) for column in self._label_columns for suffix in ("", "_lo", "_hi")
        )

    def _predict(self, smiles: Sequence[str]) -> pl.DataFrame:
        if not self._predictors:
            return pl.DataFrame({"in_domain": [True] * len(smiles)})
        return add_derived_columns(predict_in_process(smiles, self._predictors, self._solvent, graph_only=True).frame)

    def _collect(self, task: str, stream: ResultStream) -> pl.DataFrame:
        batches: list[pl.DataFrame] = []
        for batch in stream.batches:
            batches.append(batch)
            self._on_progress(task, sum(map(len, batches)), stream.row_count)
        rows = pl.concat(batches)
        self.last_failure = next((status for status in rows["status"] if status != STATUS_OK), self.last_failure)
        return rows


def _label_in_rounds(
    sources: GoalSources,
    estimator: _GoalEstimator,
    observations: pl.DataFrame,
    count: int,
    space: DesignSpace,
    rng: Random,
    pool: Sequence[Candidate] | None,
) -> SearchResult:
    """Alternate between searching and labeling, and return all labeled candidates."""
    batches: list[SearchResult] = []
    for _ in range(_LABEL_ROUND_COUNT):
        goals = [g for g in sources.goals if g not in sources.label_goals or g.column in estimator.label_surrogates]
        known = pl.concat([observations, estimator.labels], how="diagonal")
        if batches and pool and set(known["smiles"]) >= {candidate.smiles for candidate in pool}:
            break
        estimator.start_search(len(pool) if pool else space.settings.search_size)
        batches.append(
            search_batch(goals, estimator.estimate, known, max(count, _MIN_LABEL_BATCH_SIZE), space, rng, pool)
        )
        estimator.add_labels(batches[-1].candidates)
    candidates = [candidate for batch in batches for candidate in batch.candidates]
    return replace(batches[-1], candidates=candidates, penalties=np.concatenate([batch.penalties for batch in batches]))


def _describe_shortfall(table: pl.DataFrame, count: int) -> list[str]:
    notes = []
    if len(table) < count:
        notes.append(f"Only {len(table):,} usable new molecules were found; `count` is {count:,}.")
    if not (met_count := int(table["meets_goals"].sum())):
        notes.append("No candidate meets all goals. These are the closest.")
    elif met_count < len(table):
        notes.append(f"Only {met_count:,} of the {len(table):,} candidates meet all goals. The others are the closest.")
    return notes
