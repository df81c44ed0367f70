"""`ocnet.predict`: the properties of each molecule of a table, from trained models."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ocnet.errors import Failure, InputError, ItemError
from ocnet.io.entry import Entry
from ocnet.io.numbers import parse_texts
from ocnet.io.results import ResultTable
from ocnet.io.table import InputBatch, InputTable, Source, read_table
from ocnet.learn.features.entries import FeaturizedEntry, featurize_entry
from ocnet.learn.metadata import Component, ModelMetadata, read_metadata
from ocnet.learn.prediction.request import PredictionRequest
from ocnet.learn.prediction.table import PredictionInputs, build_prediction_table
from ocnet.learn.shipped import DEFAULT_MODELS, get_model_name, resolve_model_path
from ocnet.workflows.featurization import Featurizer, iter_featurized_batches
from ocnet.workflows.rows import ResultStream, make_table_workflow

if TYPE_CHECKING:
    from ocnet.learn.prediction.predictor import Predictor

type ModelReference = str | Path | Predictor
type ModelSelection = ModelReference | Sequence[ModelReference] | Mapping[str, ModelReference]


def load_model(model: str | Path, device: str = "cpu") -> Predictor:
    """Load `model`, a shipped name, a directory or a `models:/` URI, onto `device`, to reuse it between calls.

    Raises:
        InputError: The model or the device is unusable.
    """
    # These import torch, which the featurization workers must not wait for.
    from ocnet.learn.prediction.predictor import load_predictor
    from ocnet.model.device import resolve_device

    return load_predictor(model, resolve_device(device))


@make_table_workflow
def predict(
    source: Source,
    models: ModelSelection = DEFAULT_MODELS,
    solvent: str | Sequence[str | None] | None = None,
    fast: bool = False,
    smiles_column: str | Sequence[str] | None = None,
    workers: int | None = None,
    device: str = "cpu",
    components: Mapping[str, str] | None = None,
    explain: str | None = None,
) -> ResultStream:
    """Predict properties with 90% intervals.

    Args:
        source: A file, a SMILES, a list of SMILES or RDKit molecules, or a data frame.
        models: One or more shipped names, model directories, `models:/` URIs or results of `load_model`. A mapping
            also names each.
        solvent: The solvent of all rows, or one for each row. It overrides the table's solvent column.
        fast: Use the molecular graph only, without a conformer or a GFN2 calculation.
        smiles_column: The structure column, if it has no standard name. Several give the model's components in order.
        workers: The number of featurization processes; by default one a core.
        device: Where the networks run, unless already loaded: "cpu", "cuda" or "cuda:N".
        components: For a component's name, such as `acceptor`, the SMILES or material of all rows.
        explain: A predicted column. Adds the orbitals by atom, and the effect of each substituent on that column.

    Returns:
        The input columns, then each property with `_lo` and `_hi`, `in_domain`, `domain_reason`, `similarity`,
        `standard_smiles`, `method`, `note` and `status`.

    Raises:
        InputError: The source, a model or an option is unusable.
    """
    run = PredictionRun(models, solvent, fast, components or {})
    table = run.read_table(source, smiles_column)
    batches = run.iter_results(table, workers, device)
    frames: Iterator[pl.DataFrame] = (results.join_input_columns(batch.columns) for batch, results in batches)
    if explain:
        from ocnet.workflows.explain import add_explanations  # Loads the quantum engine.

        predict_analogs = partial(predict, models=models, fast=fast, workers=workers, device=device)
        frames = (add_explanations(frame, explain, predict_analogs, workers) for frame in frames)
    return ResultStream(table.row_count, frames)


class PredictionRun:
    """Models and options that are ready to run on a table. The constructor's arguments are those of `predict`."""

    def __init__(
        self,
        models: ModelSelection,
        solvent: str | Sequence[str | None] | None,
        graph_only: bool,
        components: Mapping[str, str],
    ) -> None:
        self._models: dict[str, Path | Predictor] = {
            name: resolve_model_path(model) if isinstance(model, str | Path) else model
            for name, model in assign_model_names(models).items()
        }
        metadata_by_model = {name: _get_metadata(model) for name, model in self._models.items()}
        self._row_solvents = (
            None if solvent is None or isinstance(solvent, str) else pl.Series(solvent, dtype=pl.String)
        )
        common_solvent = solvent if isinstance(solvent, str) else None
        self.request = PredictionRequest.from_models(metadata_by_model, common_solvent, graph_only)
        if self._row_solvents is not None and not self.request.uses_solvent:
            raise InputError(f"{', '.join(self._models)} was trained without solvents, so `solvent` has no effect.")
        if unknown_names := components.keys() - self.request.components.keys():
            raise InputError(f"{', '.join(self._models)} was trained without the component `{min(unknown_names)}`.")
        self._fixed_components = components

    def read_table(self, source: Source, smiles_column: str | Sequence[str] | None) -> InputTable:
        """Open `source`, with the columns in `smiles_column`, or else with those that the models were trained on."""
        headers = [smiles_column] if isinstance(smiles_column, str) else list(smiles_column or ())
        if len(headers) > 1 + len(self.request.components):
            raise InputError(
                f"`smiles_column` names {len(headers)} columns, but the models read {1 + len(self.request.components)}."
            )
        trained_headers = (metadata.smiles_column for metadata in self.request.metadata_by_model.values())
        headers = headers or list(filter(None, trained_headers))[:1]
        table = read_table(source, headers)
        columns = [_find_component_column(table, component) for component in self.request.components.values()]
        if len(headers) == 1 and columns and all(columns) and table.find_column(headers[0]):
            # Named as one of several components, the first column gets its own `NAME_is_polymer` flags.
            return read_table(source, [*headers, *filter(None, columns)])
        return table

    def iter_results(
        self, table: InputTable, worker_count: int | None, device: str
    ) -> Iterator[tuple[InputBatch, ResultTable]]:
        """Validate the columns of `table`, and iterate over its batches with their results.

        `worker_count` processes featurize, and the networks run on `device`.
        """
        request = self.request
        if self._row_solvents is not None and len(self._row_solvents) != table.row_count:
            raise InputError(f"`solvent` has {len(self._row_solvents)} items, but there are {table.row_count} rows.")
        headers = {name: table.require_column(name) for name in request.columns}
        uses_solvent_column = request.uses_solvent and not request.solvent and self._row_solvents is None
        solvent_header = table.find_column("solvent") if uses_solvent_column else None
        component_headers = {
            name: _find_component_column(table, component) for name, component in request.components.items()
        }
        component_headers |= zip(request.components, table.component_columns[1:], strict=False)
        first_row = 0

        def featurize_batch(featurizer: Featurizer, batch: InputBatch) -> PredictionInputs:
            nonlocal first_row
            solvents = batch.columns[solvent_header] if solvent_header else None
            if self._row_solvents is not None:
                solvents = self._row_solvents.slice(first_row, len(batch.entries))
            first_row += len(batch.entries)
            return PredictionInputs(
                featurizer.featurize(batch.entries, request.feature_specs, request.polymer_mode),
                {
                    name: self._featurize_component(featurizer, batch, name, header)
                    for name, header in component_headers.items()
                },
                solvents,
                {name: batch.get_number_cells(header) for name, header in headers.items()},
            )

        def iter_batches() -> Iterator[tuple[InputBatch, ResultTable]]:
            with ThreadPoolExecutor(1) as thread:
                predictors = thread.submit(self._load_predictors, device)  # torch loads while the workers start.
                if prefetch := device != "cpu":
                    predictors.result()  # An unusable device fails before any featurization.
                batches = iter_featurized_batches(table, request.feature_specs, featurize_batch, worker_count, prefetch)
                for batch, inputs in batches:
                    yield batch, build_prediction_table(request, predictors.result(), inputs)

        return iter_batches()

    def _featurize_component(
        self, featurizer: Featurizer, batch: InputBatch, name: str, header: str | None
    ) -> list[FeaturizedEntry | Failure | None]:
        """Return the component `name` of each row of `batch`, or None where the row gives none."""
        row_count = len(batch.entries)
        if name in self._fixed_components:
            entries, is_given = [Entry(self._fixed_components[name])] * row_count, [True] * row_count
        elif header:
            entries, is_given = batch.get_entries(header), parse_texts(batch.columns[header]).is_not_null().to_list()
        else:
            return [None] * row_count
        specs = {spec.second_block_spec for spec in self.request.feature_specs}
        outcomes = iter(featurizer.featurize(list(compress(entries, is_given)), specs, "unit"))
        return [next(outcomes) if has_entry else None for has_entry in is_given]

    def _load_predictors(self, device: str) -> dict[str, Predictor]:
        return {
            name: load_model(model, device) if isinstance(model, Path) else model
            for name, model in self._models.items()
        }


def predict_in_process(
    smiles: Sequence[str], predictors: Mapping[str, Predictor], solvent: str | None = None, graph_only: bool = False
) -> ResultTable:
    """Predict without worker processes, for callers that already run in a killable one.

    Args:
        smiles: The molecules.
        predictors: The loaded models, by name. Their further components are assumed.
        solvent: The solvent of all molecules.
        graph_only: Use the molecular graph only.

    Raises:
        InputError: A model reads feature columns, or cannot use an option.
    """
    request = PredictionRun(predictors, solvent, graph_only, {}).request
    if request.columns:
        raise InputError(f"The model reads the columns {', '.join(request.columns)}, but only `smiles` was given.")
    specs, polymer_mode = request.feature_specs, request.polymer_mode
    entries: list[FeaturizedEntry | Failure] = []
    for text in smiles:
        try:
            entries.append(featurize_entry(Entry(text), specs, polymer_mode=polymer_mode))
        except ItemError as error:
            entries.append(error.failure)
    return build_prediction_table(request, predictors, PredictionInputs(entries))


def assign_model_names(models: ModelSelection) -> Mapping[str, ModelReference]:
    """Return `models` by name: the last path component, or the whole path if two components are equal."""
    if isinstance(models, Mapping):
        return models
    distinct = list(dict.fromkeys(models if isinstance(models, Sequence) and not isinstance(models, str) else [models]))
    for get_name in (get_model_name, str):
        by_name = {get_name(model) if isinstance(model, str | Path) else model.name: model for model in distinct}
        if len(by_name) == len(distinct):
            return by_name
    raise InputError("Two of `models` have the same name. Pass a mapping from names to models.")


def _get_metadata(model: Path | Predictor) -> ModelMetadata:
    return read_metadata(model) if isinstance(model, Path) else model.metadata


def _find_component_column(table: InputTable, component: Component) -> str | None:
    candidates = component.header, f"{component.name}_smiles", component.name
    return next(filter(None, map(table.find_column, candidates)), None)
