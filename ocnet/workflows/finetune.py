"""`ocnet.finetune`: training a model on a user's table, in steps that jobs and sweeps call separately."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import torch
from safetensors import SafetensorError

from ocnet.errors import InputError
from ocnet.io.atomic import write_files_atomically
from ocnet.io.output import write_table
from ocnet.io.table import Source, read_table
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.data.preparation import ProgressCallback, prepare_dataset
from ocnet.learn.metadata import METADATA_FILE_NAME
from ocnet.learn.prediction.predictor import save_predictor
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.learn.shipped import DEFAULT_PARENT
from ocnet.learn.training.calibrate import calibrate_ensemble
from ocnet.learn.training.defaults import DEFAULT_PRESET
from ocnet.learn.training.ensemble import train_ensemble
from ocnet.learn.training.held_out import evaluate_held_out
from ocnet.learn.training.parent import ParentCheckpoint, load_parent
from ocnet.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ocnet.model.config import PRESETS, Preset
from ocnet.model.device import CPU, resolve_device
from ocnet.model.nn.network import Network
from ocnet.workers import WorkerPool

_SKIPPED_SCHEMA = {"row": pl.Int64, "reason": pl.String, "left_out": pl.Boolean}
_CHECKPOINT_FILES = {"model.json", "weights.safetensors"}
_ROW_REPORT_NAMES = ("held_out.parquet", "skipped.parquet")


@dataclass(frozen=True, eq=False)
class FinetuneInputs:
    """The result of `prepare_finetuning`."""

    dataset: Dataset
    data: DataSettings  # with `inputs` resolved
    parent: ParentCheckpoint | None
    skipped: pl.DataFrame  # row, reason, left_out: rows that were left out, or used without a value or an input

    @property
    def parents(self) -> tuple[Network, ...]:
        return self.parent.networks if self.parent else ()

    @property
    def digest(self) -> str:
        return self.dataset.digest


@dataclass(frozen=True, eq=False)
class FinetuneResult:
    """The result of `finetune`."""

    scores: pl.DataFrame  # one row for each target
    held_out: pl.DataFrame  # row, target, reference, predicted, lo, hi
    skipped: pl.DataFrame  # see `FinetuneInputs`


def finetune(
    source: Source,
    targets: str | Sequence[str] | DataSettings,
    out: str | Path,
    parent: str | Path | None = DEFAULT_PARENT,
    settings: FinetuneSettings = FinetuneSettings(),  # noqa: B008
    smiles_column: str | Sequence[str] | None = None,
    workers: int | None = None,
    device: str = "cpu",
) -> FinetuneResult:
    """Train and calibrate a model on a table.

    Args:
        source: A file or a data frame.
        targets: The columns to learn, or `DataSettings`, which also set the split, the solvent and the inputs.
        out: The model directory to write. `OUT.held_out.parquet` and `OUT.skipped.parquet` are written beside it.
        parent: A shipped name, a model directory, a `models:/` URI or a Uni-Mol checkpoint. With None, or with
            `settings.preset`, the initial weights are random.
        settings: The hyperparameters.
        smiles_column: The structure column, if it has no standard name. Several are named components.
        workers: The number of featurization processes; by default one a core.
        device: Where the networks train: "cpu", "cuda" or "cuda:N".

    Raises:
        InputError: The source, a column, the parent, `out` or `device` is unusable.
    """
    output_directory, torch_device = Path(out), resolve_device(device)
    validate_output_directory(output_directory)
    if not isinstance(targets, DataSettings):
        targets = DataSettings((targets,) if isinstance(targets, str) else tuple(targets))
    inputs = prepare_finetuning(source, targets, parent, settings.preset, smiles_column, workers)
    networks = train_ensemble(inputs.dataset, settings, inputs.parents, device=torch_device)
    result = calibrate_and_save(inputs, networks, output_directory, torch_device)
    write_row_reports(result, output_directory)
    return result


def prepare_finetuning(
    source: Source,
    data: DataSettings,
    parent: str | Path | None,
    preset: Preset | None = None,
    smiles_column: str | Sequence[str] | None = None,
    workers: int | None = None,
    on_progress: ProgressCallback | None = None,
) -> FinetuneInputs:
    """Read `source`, featurize its structures and split its rows as `data` specifies.

    `parent`, `smiles_column` and `workers` are as in `finetune`. `preset` replaces the default parent with a new
    network. `on_progress` is called after each distinct structure.

    Raises:
        InputError: The source, a column or the parent is unusable, or both `preset` and `parent` are given.
    """
    table = read_table(source, smiles_column)
    if preset and parent not in (None, DEFAULT_PARENT):
        raise InputError(f"Give either `preset` ({preset}) or `parent` ({parent}): each defines the architecture.")
    checkpoint = None if preset or parent is None else load_parent(parent)
    encoder = checkpoint.networks[0].config.encoder if checkpoint else PRESETS[preset or DEFAULT_PRESET]
    parent_metadata = checkpoint.metadata if checkpoint else None
    with WorkerPool(workers) as pool:
        dataset, problems = prepare_dataset(table, data, pool, parent_metadata, not encoder.bonds, on_progress)
    rows = [(problem.row, problem.reason, problem.left_out) for problem in problems]
    skipped = pl.DataFrame(rows, _SKIPPED_SCHEMA, orient="row")
    return FinetuneInputs(dataset, replace(data, inputs=dataset.metadata.feature_spec.inputs), checkpoint, skipped)


def calibrate_and_save(
    inputs: FinetuneInputs,
    networks: Sequence[Network],
    output_directory: Path,
    device: torch.device = CPU,
    half_precision: bool = False,
) -> FinetuneResult:
    """Calibrate and score `networks`, trained on `inputs`, on `device`, and write the model to `output_directory`.

    The networks are first saved beside it in `OUT.networks`, which is removed on success. If calibration fails or
    is killed, that directory is a valid parent, and a previous model in `output_directory` is intact.
    With `half_precision`, the weights are rounded to 16 bits before calibration and stored that way.

    Raises:
        InputError: A file cannot be written.
    """
    backup_directory = _get_sibling_path(output_directory, "networks")
    try:
        with write_files_atomically(backup_directory) as directory:
            save_checkpoint(Checkpoint(tuple(networks)), directory, half_precision)
        if half_precision:
            networks = load_checkpoint(backup_directory).networks
        predictor, rows, predictions = calibrate_ensemble(inputs.dataset, [network.to(device) for network in networks])
        scores, held_out = evaluate_held_out(inputs.dataset, predictor, rows, predictions, inputs.parent)
        for network in networks:
            network.cpu()
        with write_files_atomically(output_directory) as directory:
            save_predictor(predictor, directory, half_precision)
            scores.write_json(directory / "scores.json")
        for name in _ROW_REPORT_NAMES:  # Earlier versions wrote these into the model directory.
            (output_directory / name).unlink(missing_ok=True)
        shutil.rmtree(backup_directory)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot write the model to {output_directory}: {error}") from error
    return FinetuneResult(scores, held_out, inputs.skipped)


def write_row_reports(result: FinetuneResult, output_directory: Path) -> None:
    """Write the row tables of `result` beside `output_directory`: they hold measured values, and models are shared."""
    for name, table in zip(_ROW_REPORT_NAMES, (result.held_out, result.skipped), strict=True):
        write_table([table], _get_sibling_path(output_directory, name))


def validate_output_directory(output_directory: Path) -> None:
    """Raise `InputError` unless `output_directory` is new, empty or a model, and its parent is writable."""
    path = output_directory.resolve()
    if path.exists() and not (path.is_dir() and ((path / METADATA_FILE_NAME).exists() or not any(path.iterdir()))):
        raise InputError(f"{output_directory} exists and is not a fine-tuned model. Give a new or an empty directory.")
    ancestor = next((directory for directory in path.parents if directory.exists()), path)
    for directory in (ancestor, path) if path.exists() else (ancestor,):
        if not directory.is_dir() or not os.access(directory, os.W_OK):
            raise InputError(f"Cannot write {output_directory}: {directory} is not a writable directory.")
    backup = _get_sibling_path(path, "networks")
    if backup.exists() and not (backup.is_dir() and {entry.name for entry in backup.iterdir()} <= _CHECKPOINT_FILES):
        raise InputError(f"{backup} is needed for the uncalibrated networks, but holds other files. Move it.")


def _get_sibling_path(output_directory: Path, suffix: str) -> Path:
    path = output_directory.resolve()
    return path.parent / f"{path.name}.{suffix}"
