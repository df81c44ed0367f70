"""The columns of a training table other than its structures."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ocnet.arrays import Array, IntArray
from ocnet.errors import InputError
from ocnet.io.numbers import parse_numbers, parse_texts
from ocnet.io.table import InputBatch, InputTable
from ocnet.learn.data.splits import TEST, TRAIN, VALID
from ocnet.learn.features.conditions import validate_solvent
from ocnet.learn.features.spec import SampleKind
from ocnet.learn.measurements import find_measurement_column, get_property_name, parse_bounded_measurements
from ocnet.learn.metadata import ModelMetadata, get_target_columns, has_column_conflict
from ocnet.learn.settings import DataSettings
from ocnet.learn.targets import Target, infer_target

_FOLDS_BY_NAME = {"train": TRAIN, "training": TRAIN, "valid": VALID, "val": VALID, "validation": VALID, "test": TEST}


@dataclass(frozen=True)
class RowProblem:
    """Why a row was left out of a data set, or was used without one of its values or inputs."""

    row: int  # 1-based
    reason: str
    left_out: bool


@dataclass(frozen=True, eq=False)
class TrainingColumns:
    """The parsed columns, with one entry for each row of the table."""

    targets: tuple[Target, ...]
    target_values: Array  # (rows, targets) with NaN where missing or invalid
    bound_directions: IntArray  # (rows, targets) see `TargetBounds`
    feature_headers: tuple[str, ...]
    feature_values: Array  # (rows, features)
    user_folds: list[int | None] | None  # None for a cell that names no split
    solvent_cells: list[str | None] | None
    group_cells: list[str | None] | None
    weights: Array | None  # (rows,) with NaN where missing or invalid
    problems: list[RowProblem]  # the cells that were treated as missing

    @classmethod
    def from_table(
        cls, table: InputTable, batch: InputBatch, data: DataSettings, kind: SampleKind, parent: ModelMetadata | None
    ) -> Self:
        """Parse the columns that `data` names from `batch`, all rows of `table`, whose structures are of `kind`.

        Targets that `parent` also has keep its transform, and rows without a solvent column get its solvent.

        Raises:
            InputError: A column is missing, ambiguous, reserved or holds no valid value.
        """
        target_headers, feature_headers = _find_headers(table, data)
        problems: list[RowProblem] = []
        targets, target_values, directions = _parse_targets(batch, target_headers, kind, parent, problems)
        feature_values = np.empty((len(batch.entries), len(feature_headers)))
        for index, header in enumerate(feature_headers):
            feature_values[:, index] = _collect_values(*parse_numbers(batch.get_number_cells(header)), problems)
        weights = None
        if data.weight_column:
            weight_cells = batch.get_number_cells(table.require_column(data.weight_column))
            weights = _collect_values(*parse_numbers(weight_cells), problems)
        cells = batch.columns
        user_folds = _parse_folds(cells[table.require_column(data.split_column)]) if data.split_column else None
        solvent_cells = _get_solvent_cells(table, cells, data, parent) if kind == "molecule" else None
        group_cells = (
            parse_texts(cells[table.require_column(data.group_column)]).to_list() if data.group_column else None
        )
        return cls(
            targets,
            target_values,
            directions,
            tuple(feature_headers),
            feature_values,
            user_folds,
            solvent_cells,
            group_cells,
            weights,
            problems,
        )


def _find_headers(table: InputTable, data: DataSettings) -> tuple[list[str], list[str]]:
    headers = (find_measurement_column(table, name) or table.require_column(name) for name in data.targets)
    targets, features = list(dict.fromkeys(headers)), list(dict.fromkeys(map(table.require_column, data.features)))
    result_columns: list[str] = []
    for header in targets:
        if header in features:
            raise InputError(f"{header} cannot be both a target and a feature.")
        name = get_property_name(header) or header
        if has_column_conflict(name, result_columns):
            raise InputError(f"The target {header!r} would share a column of the predictions ({name}). Rename it.")
        result_columns += get_target_columns(name)
    return targets, features


def _collect_values(values: pl.Series, errors: pl.Series, problems: list[RowProblem]) -> Array:
    """Return a parsed column's `values` as an array, and append its `errors` to `problems`."""
    column_problems = [RowProblem(row + 1, errors[row], left_out=False) for row in errors.is_not_null().arg_true()]
    if values.null_count() == len(values):
        example = f" Row {column_problems[0].row}: {column_problems[0].reason}." if column_problems else ""
        raise InputError(f"The column {values.name} holds no usable number.{example}")
    problems += column_problems
    return values.to_numpy()


def _parse_targets(
    batch: InputBatch, headers: list[str], kind: SampleKind, parent: ModelMetadata | None, problems: list[RowProblem]
) -> tuple[tuple[Target, ...], Array, IntArray]:
    """Return the targets, their values and their bound directions."""
    inherited = {target.name: target for target in parent.targets} if parent else {}
    targets, value_columns, direction_columns = [], [], []
    for header in headers:
        parsed, errors, directions = parse_bounded_measurements(batch.get_number_cells(header))
        values, property_name = _collect_values(parsed, errors, problems), get_property_name(header)
        finite_values = values[np.isfinite(values)]
        if not property_name and set(finite_values.tolist()) == {0, 1}:
            raise InputError(f"The target {header!r} holds only 0 and 1. OCNet regresses, and does not classify.")
        target = infer_target(property_name or header, finite_values, kind == "dimer")
        if target.name in inherited:  # The parent's output head is valid only under the parent's transform.
            target = replace(target, scale=inherited[target.name].scale, knee=inherited[target.name].knee)
        targets.append(replace(target, header=header))
        value_columns.append(target.remove_phase(values))
        direction_columns.append(directions)
    return tuple(targets), np.column_stack(value_columns), np.column_stack(direction_columns).astype(np.int8)


def _parse_folds(column: pl.Series) -> list[int | None]:
    folds = [_FOLDS_BY_NAME.get(cell) for cell in parse_texts(column).str.to_lowercase()]
    if TRAIN not in folds:
        raise InputError(f"`split_column` {column.name!r} has no row with the value train; use train, valid or test.")
    return folds


def _get_solvent_cells(
    table: InputTable, cells: pl.DataFrame, data: DataSettings, parent: ModelMetadata | None
) -> list[str | None] | None:
    if not data.solvent and (header := table.find_column("solvent")):
        return parse_texts(cells[header]).to_list()
    solvent = data.solvent or (parent and parent.assumed_solvent)
    return [validate_solvent(solvent)] * len(cells) if solvent else None
