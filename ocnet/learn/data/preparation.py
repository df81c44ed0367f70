"""From a user's table to a data set. Each distinct structure is featurized once, and every dropped row is reported."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from statistics import mode

import numpy as np
from rdkit import Chem
from rdkit.Chem.Scaffolds import MurckoScaffold

from ocnet.chem.solvents import resolve_solvent
from ocnet.errors import Failure, InputError, ItemError
from ocnet.io.columns import normalize_column_name
from ocnet.io.entry import Entry
from ocnet.io.table import InputTable
from ocnet.learn.data.assembly import ModelInput, assemble_samples
from ocnet.learn.data.columns import RowProblem, TrainingColumns
from ocnet.learn.data.dataset import Dataset, TargetBounds
from ocnet.learn.data.splits import assign_folds
from ocnet.learn.features.entries import (
    FEATURIZATION_TIMEOUT_S,
    FeaturizedEntry,
    SerializedSamples,
    detect_sample_kind,
    featurize_entry,
)
from ocnet.learn.features.spec import FeatureSpec
from ocnet.learn.metadata import Component, ModelMetadata
from ocnet.learn.settings import DataSettings, SplitStrategy
from ocnet.model.samples import Samples
from ocnet.workers import WorkerPool

# Called with the name of the work, the finished count and the total count.
ProgressCallback = Callable[[str, int, int], None]
_Featurized = tuple[FeaturizedEntry, str]  # with its split group

MAX_DEFAULT_XTB_STRUCTURE_COUNT = 3000
_ASSEMBLY_CHUNK_SIZE = 10_000


def choose_feature_spec(entries: Sequence[Entry], data: DataSettings, hydrogens: bool) -> FeatureSpec:
    """Return the features for `entries`, with explicit `hydrogens` if the encoder reads them.

    Unless `data.inputs` is set, up to `MAX_DEFAULT_XTB_STRUCTURE_COUNT` distinct structures get `xtb` inputs. More
    get `geometry` if they need or have coordinates, and otherwise `graph`.

    Raises:
        InputError: `data.inputs` is "graph", but the model needs positions.
    """
    kind = detect_sample_kind(entries)
    has_coordinates = any(entry.atoms is not None or entry.molblock for entry in entries)
    needs_positions = FeatureSpec(kind, hydrogens=hydrogens).needs_positions
    if data.inputs == "graph" and needs_positions:
        raise InputError("Dimers and the paper's encoder need positions: `inputs` must be geometry or xtb; got graph.")
    is_small = len(set(entries)) <= MAX_DEFAULT_XTB_STRUCTURE_COUNT
    inputs = data.inputs or ("xtb" if is_small else "geometry" if needs_positions or has_coordinates else "graph")
    return FeatureSpec(kind, inputs, hydrogens, given_geometry=has_coordinates and kind == "molecule")


def prepare_dataset(
    table: InputTable,
    data: DataSettings,
    pool: WorkerPool,
    parent: ModelMetadata | None = None,
    hydrogens: bool = False,
    on_progress: ProgressCallback | None = None,
) -> tuple[Dataset, list[RowProblem]]:
    """Parse, featurize and split the rows of `table`.

    Args:
        table: The user's rows. Its `component_columns` become the model's components.
        data: The columns, the feature level and the split.
        pool: The processes that featurize.
        parent: The metadata of the model that training starts from, if it has any.
        hydrogens: Whether the encoder reads explicit hydrogens.
        on_progress: Called after each distinct structure.

    Returns:
        The data set, and the problems in row order.

    Raises:
        InputError: A column is unusable, or too few rows remain.
    """
    batch = table.read_all()
    spec = choose_feature_spec(batch.entries, data, hydrogens)
    columns = TrainingColumns.from_table(table, batch, data, spec.kind, parent)
    exclusions = _find_unusable_rows(columns)
    candidate_rows = [row for row in range(table.row_count) if row not in exclusions]

    def featurize_column(entries: Sequence[Entry], column_spec: FeatureSpec) -> list[_Featurized | Failure]:
        featurize = partial(_featurize_with_group_key, spec=column_spec, split=data.split)
        return _map_distinct_entries(featurize, [entries[row] for row in candidate_rows], pool, on_progress)

    outcome_columns = [featurize_column(batch.entries, spec)]
    outcome_columns += [
        featurize_column(batch.get_entries(header), spec.second_block_spec) for header in table.component_columns[1:]
    ]
    problems, model_inputs, group_keys = list(columns.problems), {}, []
    for row, *outcomes in zip(candidate_rows, *outcome_columns, strict=True):
        try:
            model_inputs[row], group_key = _build_model_input(table, columns, row, outcomes)
        except ItemError as error:
            exclusions[row] = str(error)
            continue
        group_keys.append(str(row).zfill(12) if data.split == "row" else group_key)
        if fallback_note := model_inputs[row].entry.fallback_note:
            problems.append(RowProblem(row + 1, fallback_note, left_out=False))
    problems += [RowProblem(row + 1, reason, left_out=True) for row, reason in exclusions.items()]
    if not model_inputs:
        first_row = min(exclusions)
        raise InputError(f"No row of {table.name} can be used. Row {first_row + 1}: {exclusions[first_row]}.")

    rows = list(model_inputs)
    groups = np.unique(np.array(group_keys, object), return_inverse=True)[1]
    limits, directions = columns.target_values[rows], columns.bound_directions[rows]
    values = np.where(directions == 0, limits, np.nan)
    bounds = TargetBounds(np.where(directions == 0, np.nan, limits), directions) if directions.any() else None
    weights = None if columns.weights is None else columns.weights[rows] / columns.weights[rows].mean()
    value_masks = {target.name: np.isfinite(column) for target, column in zip(columns.targets, values.T, strict=True)}
    user_folds = None if columns.user_folds is None else np.array([columns.user_folds[row] for row in rows])
    folds = assign_folds(groups, value_masks, user_folds, data.seed)
    metadata = _build_metadata(table, data, spec, columns, list(model_inputs.values()))
    # Assembly makes several temporary copies, so it works in chunks.
    chunks = batched(model_inputs.values(), _ASSEMBLY_CHUNK_SIZE, strict=False)
    samples = Samples.concatenate([assemble_samples(metadata, chunk) for chunk in chunks])
    dataset = Dataset(metadata, samples, values, groups, folds, np.add(rows, 1), weights, bounds)
    return dataset, sorted(problems, key=lambda problem: problem.row)


def _get_component_name(header: str) -> str:
    """Return the name of the component in the SMILES column `header`: `Acceptor SMILES` gives `acceptor`."""
    return normalize_column_name(header).removesuffix("_smiles").removeprefix("smiles_")


def _find_unusable_rows(columns: TrainingColumns) -> dict[int, str]:
    """Return the reason for each row index that has no target value, no valid split or no positive weight."""
    reasons = dict.fromkeys(np.flatnonzero(np.isnan(columns.target_values).all(axis=1)).tolist(), "no target value")
    for row, fold in enumerate(columns.user_folds or ()):
        if fold is None:
            reasons[row] = "its split is not train, valid or test"
    if columns.weights is not None:
        reasons |= dict.fromkeys(np.flatnonzero(~(columns.weights > 0)).tolist(), "its weight is not above 0")
    return reasons


def _build_model_input(
    table: InputTable, columns: TrainingColumns, row: int, outcomes: list[_Featurized | Failure]
) -> tuple[ModelInput, str]:
    """Return the input and the split group of `row` from the `outcomes` of its structures, or raise `ItemError`."""
    entries, group_keys = [], []
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, Failure):
            prefix = f"{table.component_columns[index]}: " if table.component_columns else ""
            raise ItemError(outcome.kind, prefix + outcome.reason)
        entries.append(outcome[0])
        group_keys.append(outcome[1])
    solvent_cell = columns.solvent_cells and columns.solvent_cells[row]
    solvent = resolve_solvent(solvent_cell, entries[0].smiles[0]) if solvent_cell else None
    group_cell = columns.group_cells and columns.group_cells[row]
    group_key = f"group {group_cell.casefold()}" if group_cell else " ".join(group_keys)
    return ModelInput(entries[0], entries[1:], solvent, columns.feature_values[row].tolist()), group_key


def _build_metadata(
    table: InputTable, data: DataSettings, spec: FeatureSpec, columns: TrainingColumns, rows: Sequence[ModelInput]
) -> ModelMetadata:
    components = tuple(
        Component(_get_component_name(header), header, mode(row.components[index].smiles[0] for row in rows))
        for index, header in enumerate(table.component_columns[1:])
    )
    if len({component.name for component in components}) < len(components):
        raise InputError(f"`smiles_column` must name distinct components; got {', '.join(table.component_columns)}.")
    solvents = [row.solvent for row in rows if row.solvent]
    return ModelMetadata(
        feature_spec=spec,
        targets=columns.targets,
        assumed_solvent=mode(solvents) if solvents else None,
        columns=columns.feature_headers,
        source=f"learnt from {data.source or table.name}",
        caveat=data.caveat,
        smiles_column=table.component_columns[0] if components else None,
        components=components,
        has_polymer_features=any(entry.is_polymer for row in rows for entry in (row.entry, *row.components)),
    )


def _map_distinct_entries[Result](
    function: Callable[[Entry], Result],
    entries: Sequence[Entry],
    pool: WorkerPool,
    on_progress: ProgressCallback | None,
) -> list[Result | Failure]:
    distinct = list(dict.fromkeys(entries))
    outcomes = {}
    for entry, outcome in zip(distinct, pool.map(function, distinct, FEATURIZATION_TIMEOUT_S), strict=True):
        outcomes[entry] = outcome
        if on_progress:
            on_progress("structures", len(outcomes), len(distinct))
    return [outcomes[entry] for entry in entries]


def _featurize_with_group_key(
    entry: Entry,
    spec: FeatureSpec,
    split: SplitStrategy,
) -> _Featurized:
    """Featurize `entry`, and name its split group. Stereoisomers and isotopologues share a group."""
    featurized = featurize_entry(entry, [spec], polymer_mode="unit")
    graphs = [Chem.MolFromSmiles(smiles) for smiles in featurized.smiles]
    if split == "scaffold":
        graphs = [MurckoScaffold.GetScaffoldForMol(graph) for graph in graphs]
    compact = replace(featurized, samples=SerializedSamples(featurized.samples))  # All rows are held until assembly.
    return compact, ".".join(sorted(Chem.MolToSmiles(graph, isomericSmiles=False) for graph in graphs))
