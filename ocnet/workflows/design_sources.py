"""Where `design` gets its molecules and values: the user's tables, trained models and labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from ocnet.design.candidate import Candidate
from ocnet.design.goals import DERIVED_COLUMNS, Goal, list_source_columns
from ocnet.design.surrogate import MIN_ROW_COUNT
from ocnet.errors import Failure, InputError, ItemError
from ocnet.io.entry import Entry
from ocnet.io.numbers import parse_numbers
from ocnet.io.table import InputTable
from ocnet.learn.metadata import read_metadata
from ocnet.learn.shipped import DEFAULT_MODELS, resolve_model_path
from ocnet.quantum.labels import LabelLevel, LabelSettings
from ocnet.workers import WorkerPool
from ocnet.workflows.predict import ModelSelection, assign_model_names

_LOAD_TIMEOUT_S = 60
_MAX_REPORTED_REASON_COUNT = 3
# If nothing provides the measured singlet–triplet gap, a goal on it applies to the computed one.
_SUBSTITUTE_COLUMNS = {"delta_est_ev": "s1_t1_gap_ev"}


@dataclass(frozen=True)
class GoalSources:
    """The source of each goal's column. A measured column can also have a model, as the baseline of its surrogate."""

    goals: list[Goal]
    measured_headers: dict[str, str]  # by column
    model_paths: dict[str, Path]  # by model name
    label_goals: list[Goal]
    label_level: LabelLevel
    notes: list[str]

    @classmethod
    def from_goals(
        cls, goals: Sequence[Goal], measured: InputTable | None, models: ModelSelection, level: LabelLevel | None
    ) -> Self:
        """Look up each of `goals` in `measured`, in `models`, in the shipped models and in the labels, in that order.

        With an explicit `level`, labels come before the models.

        Raises:
            InputError: Nothing provides a column.
        """
        locations: dict[str, str | Path] = {}
        for name, model in assign_model_names(models).items():
            if not isinstance(model, str | Path):
                raise InputError(f"`models` must be names or directories; {name} is a loaded model.")
            locations[name] = model
        locations |= {name: name for name in (*DEFAULT_MODELS, "pce") if name not in locations}
        paths = {name: resolve_model_path(location) for name, location in locations.items()}
        targets = {name: read_metadata(path).target_names for name, path in paths.items()}
        label_columns = LabelSettings(level or "xtb").property_names
        resolved_goals, label_goals, notes = [], [], []
        headers: dict[str, str] = {}
        used_models: set[str] = set()
        for goal in goals:
            header = measured.find_column(goal.column) if measured else None
            if not header and not _find_models([goal.column], targets) and goal.column in _SUBSTITUTE_COLUMNS:
                notes.append(
                    f"No model predicts {goal.column}, so its goal applies to {_SUBSTITUTE_COLUMNS[goal.column]}, the "
                    "computed vertical S1 − T1. That overestimates measured gaps, most for multiple-resonance emitters."
                )
                goal = replace(goal, column=_SUBSTITUTE_COLUMNS[goal.column])
            resolved_goals.append(goal)
            columns = list_source_columns([goal])
            model_names = _find_models([goal.column], targets) or _find_models(columns, targets)
            is_label = set(columns) <= set(label_columns)
            if header:
                headers[goal.column] = header
            elif is_label and (level or not model_names):
                label_goals.append(goal)
                continue
            elif not model_names:
                known = [*(name for names in targets.values() for name in names), *DERIVED_COLUMNS, *label_columns]
                known = [*(measured.columns if measured else ()), *known]
                raise InputError(
                    f"The goal column {goal.column[:60]!r} is in no model, label or `measured` table. "
                    f"The columns are {', '.join(dict.fromkeys(known))}."
                )
            used_models.update(model_names)
        if measured and not headers:
            raise InputError(f"`measured` has none of the goal columns; its columns are {', '.join(measured.columns)}.")
        is_fast_enough = set(list_source_columns(label_goals)) <= set(LabelSettings("fast").property_names)
        model_paths = {name: path for name, path in paths.items() if name in used_models}
        return cls(
            resolved_goals, headers, model_paths, label_goals, level or ("fast" if is_fast_enough else "xtb"), notes
        )


def read_pool(table: InputTable, workers: WorkerPool, notes: list[str]) -> tuple[list[Candidate], pl.DataFrame]:
    """Return the distinct candidates of `table` and, row by row, their input columns. Problems go to `notes`."""
    batch = table.read_all()
    outcomes = list(workers.map(_load_candidate, batch.entries, _LOAD_TIMEOUT_S))
    _report_rows(table, {row: o.reason for row, o in enumerate(outcomes) if isinstance(o, Failure)}, notes)
    first_rows: dict[str, tuple[int, Candidate]] = {}
    for row, outcome in enumerate(outcomes):
        if isinstance(outcome, Candidate):
            first_rows.setdefault(outcome.smiles, (row, outcome))
    if not first_rows:
        raise InputError(notes[-1])
    return [candidate for _, candidate in first_rows.values()], batch.columns[[row for row, _ in first_rows.values()]]


def read_observations(
    table: InputTable, headers: Mapping[str, str], workers: WorkerPool, notes: list[str]
) -> pl.DataFrame:
    """Return the standard `smiles` of `table`, and its values for each column in `headers`. Problems go to `notes`.

    Raises:
        InputError: A column has fewer than three values.
    """
    batch = table.read_all()
    outcomes = list(workers.map(_load_candidate, batch.entries, _LOAD_TIMEOUT_S))
    reasons = {row: outcome.reason for row, outcome in enumerate(outcomes) if isinstance(outcome, Failure)}
    columns = [pl.Series("smiles", [o.smiles if isinstance(o, Candidate) else None for o in outcomes], pl.String)]
    for column, header in headers.items():
        values, errors = parse_numbers(batch.get_number_cells(header))
        reasons |= {row: errors[row] for row in errors.is_not_null().arg_true()}
        columns.append(values.alias(column))
    _report_rows(table, reasons, notes)
    observations = pl.DataFrame(columns).drop_nulls("smiles")
    for column, header in headers.items():
        if (count := observations[column].count()) < MIN_ROW_COUNT:
            raise InputError(f"`measured` needs at least {MIN_ROW_COUNT} usable rows with {header!r}; it has {count}.")
    return observations


def _find_models(columns: Sequence[str], targets: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the first model that predicts each of `columns`, or an empty list if one column has none."""
    names = [next((name for name in targets if column in targets[name]), "") for column in columns]
    return names if all(names) else []


def _load_candidate(entry: Entry) -> Candidate:
    molecule, _ = entry.load()
    if not molecule.heavy_atom_count:
        raise ItemError("unsupported", "the molecule has no atom but hydrogen")
    candidate = Candidate.from_smiles(molecule.smiles)
    _ = candidate.descriptors  # Cached here, so that the workers compute them.
    return candidate


def _report_rows(table: InputTable, reasons_by_row: Mapping[int, str], notes: list[str]) -> None:
    if reasons_by_row:
        first_rows = {reason: row for row, reason in sorted(reasons_by_row.items(), reverse=True)}
        counts = Counter(reasons_by_row.values()).most_common(_MAX_REPORTED_REASON_COUNT)
        details = "; ".join(f"{count} × {reason} (first in row {first_rows[reason] + 1})" for reason, count in counts)
        notes.append(f"{len(reasons_by_row):,} of {table.row_count:,} rows of {table.name} were not used: {details}.")
