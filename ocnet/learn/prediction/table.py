"""The result table of one or more models for a batch of featurized rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ocnet.arrays import Array
from ocnet.chem.solvents import get_solvent_name, resolve_solvent
from ocnet.colorimetry import compute_cie_coordinates
from ocnet.errors import Failure, ItemError
from ocnet.io.entry import Entry
from ocnet.io.numbers import parse_numbers, parse_texts
from ocnet.io.results import ResultTable
from ocnet.learn.data.assembly import ModelInput, assemble_samples
from ocnet.learn.features.entries import FeaturizedEntry, featurize_entry
from ocnet.learn.features.spec import FeatureSpec, format_element_symbols
from ocnet.learn.metadata import ModelMetadata, get_target_columns, has_column_conflict
from ocnet.learn.prediction.extrapolation import MAPPED_METALS, predict_chain_limit, predict_from_tight_binding
from ocnet.learn.prediction.request import PredictionRequest

if TYPE_CHECKING:
    from ocnet.learn.prediction.predictor import Predictor

# The paper's 15 elements are always predicted, out of domain if need be. Others must be in the training set.
_STANDARD_ELEMENTS = {1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 32, 34, 35, 53, 77}


@dataclass(frozen=True, eq=False)
class PredictionInputs:
    """A batch of rows. Every sequence has one item for each row."""

    entries: Sequence[FeaturizedEntry | Failure]
    components: Mapping[str, Sequence[FeaturizedEntry | Failure | None]] = field(
        default_factory=dict
    )  # None: not given
    solvent_cells: pl.Series | None = None
    column_cells: Mapping[str, pl.Series] = field(default_factory=dict)  # for each of `PredictionRequest.columns`


@dataclass(frozen=True, eq=False)
class _ParsedRow:
    entry: FeaturizedEntry
    components: dict[str, FeaturizedEntry]
    solvent: str | None
    column_values: dict[str, float | None]
    notes: list[str]

    def to_model_input(self, metadata: ModelMetadata) -> ModelInput:
        components = [self.components[component.name] for component in metadata.components]
        return ModelInput(self.entry, components, self.solvent, [self.column_values[name] for name in metadata.columns])


@dataclass(frozen=True, eq=False)
class _ModelOutputs:
    values: Array  # (3, rows, targets): values, lows and highs, with NaN where there is no prediction
    similarity: Array  # (rows,)
    domain_reasons: list[str]  # empty for a row in the domain


def build_prediction_table(
    request: PredictionRequest, predictors: Mapping[str, Predictor], inputs: PredictionInputs
) -> ResultTable:
    """Return one result row for each row of `inputs`, from the `predictors` of the models that `request` names."""
    row_count, has_several_models = len(inputs.entries), len(request.metadata_by_model) > 1
    rows, failures = _parse_rows(request, inputs)
    outputs = {
        name: _run_model(name, predictors[name], metadata, rows, row_count)
        for name, metadata in request.metadata_by_model.items()
    }
    has_value = np.any([np.isfinite(output.values[0]).any(axis=1) for output in outputs.values()], axis=0)
    failures |= {index: Failure("unsupported", row.notes[-1]) for index, row in rows.items() if not has_value[index]}

    columns: dict[str, Any] = {}
    for (model, target), name in request.target_column_names.items():
        values = outputs[model].values[..., request.metadata_by_model[model].target_names.index(target)]
        columns |= dict(zip(get_target_columns(name), values, strict=True))
    columns |= _compute_color_columns(columns)

    reasons: list[list[str]] = [[] for _ in range(row_count)]
    for name, output in outputs.items():
        for row_reasons, reason in zip(reasons, output.domain_reasons, strict=True):
            if reason:
                row_reasons.append(f"{name}: {reason}" if has_several_models else reason)
    columns["in_domain"] = [not row_reasons for row_reasons in reasons]
    columns["domain_reason"] = pl.Series(["; ".join(row_reasons) or None for row_reasons in reasons], dtype=pl.String)
    for name, output in outputs.items():
        suffix = f"_{name}" if has_several_models else ""
        columns[f"in_domain{suffix}"] = [not reason for reason in output.domain_reasons]
        columns[f"similarity{suffix}"] = output.similarity
    frame = pl.DataFrame(columns, nan_to_null=True)
    return ResultTable.from_columns(frame.hstack(_build_text_columns(request, rows, row_count)), failures)


def _parse_rows(
    request: PredictionRequest, inputs: PredictionInputs
) -> tuple[dict[int, _ParsedRow], dict[int, Failure]]:
    """Return the rows that can be predicted and the failures of the others, both by row index."""
    numbers = {name: parse_numbers(cells) for name, cells in inputs.column_cells.items()}
    solvent_cells = [None] * len(inputs.entries) if inputs.solvent_cells is None else parse_texts(inputs.solvent_cells)
    caveats = [metadata.caveat for metadata in request.metadata_by_model.values()]
    assumed_solvent, components_by_name = request.assumed_solvent, request.components
    block_specs = tuple(spec.second_block_spec for spec in request.feature_specs)

    def parse_row(index: int, entry: FeaturizedEntry, solvent_cell: str | None) -> _ParsedRow:
        for _, errors in numbers.values():
            if error := errors[index]:
                raise ItemError("input", error)
        notes, components = [entry.note, *caveats], {}
        for name, definition in components_by_name.items():
            component = inputs.components[name][index] if name in inputs.components else None
            if isinstance(component, Failure):
                raise ItemError(component.kind, f"{name}: {component.reason}", component.diagnostics)
            if component is None:
                component = _featurize_assumed_component(definition.assumed_smiles, block_specs)
                notes.append(f"no {name} given: assumed {get_solvent_name(definition.assumed_smiles)}")
            elif component.note:
                notes.append(f"{name}: {component.note}")
            components[name] = component
        solvent = request.solvent or (resolve_solvent(solvent_cell, entry.smiles[0]) if solvent_cell else None)
        if not solvent and (solvent := assumed_solvent):
            notes.append(f"no solvent given: assumed {get_solvent_name(solvent)}")
        column_values = {name: values[index] for name, (values, _) in numbers.items()}
        return _ParsedRow(entry, components, solvent, column_values, notes)

    rows, failures = {}, {}
    for index, (entry, solvent_cell) in enumerate(zip(inputs.entries, solvent_cells, strict=True)):
        if isinstance(entry, Failure):
            failures[index] = entry
            continue
        try:
            rows[index] = parse_row(index, entry, solvent_cell)
        except ItemError as error:
            failures[index] = error.failure
    return rows, failures


@lru_cache(maxsize=64)
def _featurize_assumed_component(smiles: str, specs: tuple[FeatureSpec, ...]) -> FeaturizedEntry:
    return featurize_entry(Entry(smiles), specs, polymer_mode="unit")


def _run_model(
    name: str, predictor: Predictor, metadata: ModelMetadata, rows: Mapping[int, _ParsedRow], row_count: int
) -> _ModelOutputs:
    """Predict each of `rows` by the method that suits it. A row that gets no value, or an estimate, gets a note."""
    values, similarity = np.full((3, row_count, len(metadata.targets)), np.nan), np.full(row_count, np.nan)
    reasons, network_rows = [""] * row_count, {}
    trained_elements = set(predictor.reference_set.elements.tolist())
    for index, row in rows.items():
        model_input, sample = row.to_model_input(metadata), row.entry.samples[metadata.feature_spec]
        block_spec = metadata.feature_spec.second_block_spec
        parts = [sample, *(component.samples[block_spec] for component in model_input.components)]
        unseen = {number for part in parts for number in part.elements.tolist()} - trained_elements
        unsupported = unseen - _STANDARD_ELEMENTS
        is_single_molecule = metadata.feature_spec.kind == "molecule" and len(parts) == 1 and not row.entry.is_polymer
        if unseen & MAPPED_METALS and unsupported <= MAPPED_METALS and is_single_molecule:
            values[:, index] = predict_from_tight_binding(predictor, sample)
        if np.isfinite(values[0, index]).any():
            reasons[index] = f"no training molecule has {format_element_symbols(unseen)}"
            row.notes.append(f"{name} has no data for this metal: GFN2 values mapped to its scale")
        elif unsupported:
            reasons[index] = f"no training molecule has {format_element_symbols(unsupported)}"
            row.notes.append(f"{name} was trained on no molecule with {format_element_symbols(unsupported)}")
        elif row.entry.is_polymer and not metadata.reads_repeat_units:
            values[:, index], reasons[index] = predict_chain_limit(predictor, metadata, model_input), "a polymer"
            lengths = " and ".join(map(str, sorted(row.entry.oligomers)))
            row.notes.append(f"only energies and wavelengths are extrapolated, from oligomers of {lengths} units")
        else:
            network_rows[index] = model_input
            if any(entry.is_polymer for entry in (row.entry, *model_input.components)):
                row.notes.append("a polymer is input as its capped repeat unit")
    if indices := list(network_rows):
        predictions = predictor.predict(assemble_samples(metadata, list(network_rows.values())))
        values[:, indices] = predictions.values, predictions.lows, predictions.highs
        similarity[indices] = predictions.similarity.round(3)
        for index, reason in zip(indices, predictions.domain_reasons, strict=True):
            reasons[index] = reason
    return _ModelOutputs(_round_predictions(*values), similarity, reasons)


def _round_predictions(values: Array, lows: Array, highs: Array) -> Array:
    """Round to at most 1/400 of the interval's width, which removes most floating-point noise between batches."""
    steps_per_unit = 10.0 ** np.clip(2 - np.floor(np.log10((highs - lows) / 4 + 1e-300)), 0, 15)
    return np.round(np.stack([values, lows, highs]) * steps_per_unit) / steps_per_unit


def _compute_color_columns(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Return `cie_x` and `cie_y` with their ranges over the intervals of `emission_nm` and `fwhm_nm`, if present."""
    names = ("cie_x", "cie_y")
    if not {"emission_nm", "fwhm_nm"} <= columns.keys() or any(has_column_conflict(name, columns) for name in names):
        return {}
    peak_nm, min_peak_nm, max_peak_nm = (columns[name] for name in get_target_columns("emission_nm"))
    width_nm, *width_interval_nm = (columns[name] for name in get_target_columns("fwhm_nm"))
    # The coordinates are not monotonic in the peak, so its interval is sampled.
    grids = compute_cie_coordinates(np.linspace(min_peak_nm, max_peak_nm, 5), np.array(width_interval_nm)[:, None])
    color_columns: dict[str, Array] = {}
    for name, values, grid in zip(names, compute_cie_coordinates(peak_nm, width_nm), grids, strict=True):
        candidates = np.vstack([values, *grid])
        result = np.where(np.isnan(values), np.nan, [values, np.fmin.reduce(candidates), np.fmax.reduce(candidates)])
        color_columns |= dict(zip(get_target_columns(name), result.round(3), strict=True))
    return color_columns


def _build_text_columns(request: PredictionRequest, rows: Mapping[int, _ParsedRow], row_count: int) -> list[pl.Series]:
    columns: dict[str, Mapping[int, str | None]] = {
        "standard_smiles": {index: ".".join(row.entry.smiles) for index, row in rows.items()}
    }
    for name in request.components:
        columns[f"standard_smiles_{name}"] = {index: row.components[name].smiles[0] for index, row in rows.items()}
    if request.uses_solvent:
        columns["solvent"] = {index: get_solvent_name(row.solvent or "") for index, row in rows.items()}
    columns["method"] = dict.fromkeys(rows, request.method)
    columns["note"] = {index: "; ".join(filter(None, dict.fromkeys(row.notes))) or None for index, row in rows.items()}
    return [pl.Series(name, list(map(cells.get, range(row_count))), pl.String) for name, cells in columns.items()]
