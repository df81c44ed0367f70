"""`ocnet.evaluate`: a model's errors on a table of reference values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from ocnet.errors import InputError
from ocnet.io.columns import format_column_names
from ocnet.io.numbers import parse_numbers, parse_texts
from ocnet.io.output import write_output_file
from ocnet.io.results import STATUS_OK
from ocnet.io.table import InputBatch, InputTable, Source
from ocnet.learn.data.preparation import ProgressCallback, prepare_dataset
from ocnet.learn.data.splits import TEST
from ocnet.learn.features.spec import FeatureLevel
from ocnet.learn.measurements import find_measurement_column, get_property_name, parse_measurements
from ocnet.learn.metadata import ModelMetadata, get_target_columns
from ocnet.learn.settings import DataSettings
from ocnet.learn.targets import Target
from ocnet.learn.training.scores import METRIC_NAMES, compute_mae, compute_scores
from ocnet.learn.training.tree_baseline import predict_with_trees
from ocnet.workers import WorkerPool
from ocnet.workflows.predict import ModelReference, PredictionRun

_METRICS = (*METRIC_NAMES, "trees_mae", "in_domain_share", "in_domain_mae", "outside_mae", "lookalike_share")
_SCHEMA = {"target": pl.String, "rows": pl.Int64} | dict.fromkeys(_METRICS, pl.Float64)
_MAX_PLOTTED_POINT_COUNT = 20_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`."""

    scores: pl.DataFrame  # one row for each target
    pairs: pl.DataFrame  # target, reference, predicted, lo, hi, in_domain, similarity
    problems: pl.Series  # the reason for each failed row and each invalid cell


def evaluate(
    source: Source,
    model: ModelReference,
    split_column: str | None = None,
    solvent: str | None = None,
    fast: bool = False,
    smiles_column: str | Sequence[str] | None = None,
    workers: int | None = None,
    on_progress: ProgressCallback | None = None,
    device: str = "cpu",
) -> Evaluation:
    """Score each of the model's targets that the table has a column for.

    Args:
        source: A file or a data frame.
        model: A shipped name, a model directory, a `models:/` URI or a result of `load_model`.
        split_column: If given, only the rows with `test` in this column are scored, beside boosted trees that
            are fitted to the rows with `train`.
        solvent: The solvent of all rows. It overrides the table's solvent column.
        fast: Use the molecular graph only.
        smiles_column: The structure column, if it has no standard name. Several give the model's components in order.
        workers: The number of featurization processes; by default one a core.
        on_progress: Called after each batch of rows.
        device: Where the networks run: "cpu", "cuda" or "cuda:N".

    Raises:
        InputError: The table has none of the targets, or the source, the model or an option is unusable.
    """
    run = PredictionRun(model, solvent, fast, {})
    [(name, metadata)] = run.request.metadata_by_model.items()
    table = whole_table = run.read_table(source, smiles_column)
    if split_column:
        table = _filter_test_rows(table, table.require_column(split_column))
    headers = {target: header for target in metadata.targets if (header := _find_reference_column(table, target))}
    if not headers:
        expected, present = format_column_names(metadata.target_names), format_column_names(table.columns)
        raise InputError(f"{table.name} has none of the columns {expected} (found: {present}).")

    cell_batches, result_batches, finished_count = [], [], 0
    for batch, results in run.iter_results(table, workers, device):
        cell_batches.append({header: batch.get_number_cells(header).cast(pl.String) for header in headers.values()})
        result_batches.append(results.frame.drop("method", "note", "standard_smiles"))
        finished_count += len(batch.entries)
        if on_progress:
            on_progress("rows", finished_count, table.row_count)
    predictions = pl.concat(result_batches)
    column_names = run.request.target_column_names
    tree_errors = _score_trees(whole_table, metadata, headers, split_column, solvent, workers) if split_column else {}

    scores, pairs, problems = [], [], [predictions["status"].filter(predictions["status"] != STATUS_OK)]
    for target, header in headers.items():
        reference, reasons = _parse_reference_values(pl.concat([cells[header] for cells in cell_batches]), target)
        problems.append(reasons.drop_nulls())
        pairs.append(_join_reference_values(predictions, column_names[name, target.name], target, reference))
        scores.append({"target": target.name, "trees_mae": tree_errors.get(header)} | _score_pairs(pairs[-1]))
    return Evaluation(pl.DataFrame(scores, _SCHEMA), pl.concat(pairs), pl.concat(problems))


def draw_parity_plot(pairs: pl.DataFrame, path: Path) -> None:
    """Plot predicted against reference values of `Evaluation.pairs`, one panel a target, to the image file `path`."""
    from matplotlib.figure import Figure  # Slow to import.

    panels = pairs.partition_by("target")
    column_count = min(3, len(panels)) if len(panels) != 4 else 2
    row_count = math.ceil(len(panels) / column_count)
    figure = Figure((3.8 * column_count, 3.8 * row_count), dpi=150, layout="constrained")
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(row_count, column_count, number)
        subset = panel.sample(min(len(panel), _MAX_PLOTTED_POINT_COUNT), seed=0)
        for in_domain, color, label in ((True, "#1f6fb2", "in domain"), (False, "#d9730d", "out of domain")):
            points = subset.filter(pl.col("in_domain") == in_domain)
            axes.scatter(points["reference"], points["predicted"], 7, color, alpha=0.5, linewidths=0, label=label)
        low, high = np.sort([*axes.get_xlim(), *axes.get_ylim()])[[0, -1]]
        axes.plot([low, high], [low, high], color="0.4", linewidth=0.7)
        axes.set(xlabel="reference", ylabel="predicted", xlim=(low, high), ylim=(low, high), aspect="equal")
        axes.set_title(f"{panel['target'][0]}: MAE {_score_pairs(panel)['mae']:.3g}", parse_math=False)
        axes.legend(frameon=False, loc="upper left")
    with write_output_file(path) as temporary_path:
        figure.savefig(temporary_path)


def _find_reference_column(table: InputTable, target: Target) -> str | None:
    find_column = partial(find_measurement_column, table) if _has_standard_unit(target) else table.find_column
    return find_column(target.name) or find_column(target.header or target.name)


def _has_standard_unit(target: Target) -> bool:
    """An older model can have a known property under the user's header and in its unit, such as `Emission (eV)`."""
    return get_property_name(target.name) in (target.name, None) or target.standard_unit_size != 1


def _parse_reference_values(cells: pl.Series, target: Target) -> tuple[pl.Series, pl.Series]:
    values, reasons = parse_measurements(cells) if _has_standard_unit(target) else parse_numbers(cells)
    return pl.Series(target.remove_phase(values.to_numpy()) * target.standard_unit_size, nan_to_null=True), reasons


def _join_reference_values(
    predictions: pl.DataFrame, column: str, target: Target, reference: pl.Series
) -> pl.DataFrame:
    """Return the rows that have both a `reference` value and a prediction of `target` in `column`."""
    columns = {
        "target": [target.name] * len(predictions),
        "reference": reference,
        **dict(zip(("predicted", "lo", "hi"), (predictions[name] for name in get_target_columns(column)), strict=True)),
        "in_domain": predictions["in_domain"],
        "similarity": predictions["similarity"],
    }
    return pl.DataFrame(columns).drop_nulls()


def _score_trees(
    table: InputTable,
    metadata: ModelMetadata,
    headers: Mapping[Target, str],
    split_column: str,
    solvent: str | None,
    worker_count: int | None,
) -> dict[str, float | None]:
    """Return the test MAE of boosted trees for each of `headers`, or nothing if the training rows are too few."""
    unit_sizes = {header: target.standard_unit_size for target, header in headers.items() if _has_standard_unit(target)}
    inputs: FeatureLevel = "geometry" if metadata.feature_spec.kind == "dimer" else "graph"
    try:
        data = DataSettings(tuple(unit_sizes), metadata.columns, "row", split_column, solvent, inputs)
        with WorkerPool(worker_count) as pool:
            dataset, _ = prepare_dataset(table, data, pool)
    except InputError:
        return {}
    if not dataset.has_test_rows:
        return {}
    rows = np.flatnonzero(dataset.folds == TEST)
    sizes = list(unit_sizes.values())
    reference, values = (
        dataset.values[rows] * sizes,
        predict_with_trees(dataset, dataset.get_training_mask(), rows) * sizes,
    )
    return dict(zip(unit_sizes, map(compute_mae, reference.T, values.T, strict=True), strict=True))


def _score_pairs(pairs: pl.DataFrame) -> dict[str, object]:
    errors = (pairs["predicted"] - pairs["reference"]).abs()
    return compute_scores(*(pairs[name].to_numpy() for name in ("reference", "predicted", "lo", "hi"))) | {
        "in_domain_share": pairs["in_domain"].mean(),
        "in_domain_mae": errors.filter(pairs["in_domain"]).mean(),
        "outside_mae": errors.filter(~pairs["in_domain"]).mean(),
        "lookalike_share": (pairs["similarity"] == 1).mean(),  # rows with a training molecule's fingerprint
    }


def _filter_test_rows(table: InputTable, header: str) -> InputTable:
    def find_test_rows(batch: InputBatch) -> list[int]:
        is_test = parse_texts(batch.columns[header]).str.to_lowercase() == "test"
        return is_test.fill_null(False).arg_true().to_list()

    test_row_count = sum(len(find_test_rows(batch)) for batch in table.iter_batches(10_000))
    if not test_row_count:
        raise InputError(f"`split_column` {header!r} has no row with the value test.")

    def iter_batches(batch_size: int) -> Iterator[InputBatch]:
        for batch in table.iter_batches(batch_size * table.row_count // test_row_count):
            if indices := find_test_rows(batch):
                yield batch.take(indices)

    return replace(table, row_count=test_row_count, iter_batches=iter_batches)
