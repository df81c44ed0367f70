"""The command `ocnet finetune`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ocnet.learn.features.spec import FeatureLevel
from ocnet.learn.settings import DataSettings, FinetuneSettings, SplitStrategy
from ocnet.learn.shipped import DEFAULT_PARENT
from ocnet.model.config import Preset
from ocplatform.cli.options import DEFAULT_LAKE, Device, File, LakeUri, Seed, TrackingUri, WorkerCount
from ocplatform.cli.output import print_table
from ocplatform.cli.predict import Solvent
from ocplatform.cli.progress import report_failures, show_progress_bars

if TYPE_CHECKING:
    from ocplatform.training.finetuning import PreparedFinetuning

Targets = Annotated[list[str], typer.Option(help="A column to learn. Repeat the option for several.")]
ModelDirectory = Annotated[Path, typer.Option(help="The directory to write the model to.")]
ParentModel = Annotated[
    str,
    typer.Option("--from", help="The initial weights: a shipped model, a directory, a models:/ URI or a Uni-Mol file."),
]
FeatureColumns = Annotated[
    list[str] | None, typer.Option(help="A numeric column to use as an input. Repeat the option for several.")
]
SplitBy = Annotated[SplitStrategy, typer.Option(help="The unit that is kept on one side of the split.")]
SplitColumn = Annotated[str | None, typer.Option(help="A column with the values train, valid or test.")]
GroupColumn = Annotated[
    str | None,
    typer.Option(help="Keep the rows with one value of this column, such as a DOI, on one side of the split."),
]
WeightColumn = Annotated[str | None, typer.Option(help="A column of non-negative sample weights.")]
SmilesColumns = Annotated[
    list[str] | None,
    typer.Option(help="The SMILES column, if it has no standard name. Repeat the option for several components."),
]
InputLevel = Annotated[
    FeatureLevel | None,
    typer.Option(help="graph: bonds only. geometry: also a conformer. xtb: also GFN2. Default: by the table's size."),
]


def finetune(
    file: File,
    target: Targets,
    out: ModelDirectory,
    parent: ParentModel = DEFAULT_PARENT,
    feature: FeatureColumns = None,
    split: SplitBy = DataSettings.split,
    split_column: SplitColumn = None,
    group_column: GroupColumn = None,
    weight_column: WeightColumn = None,
    solvent: Solvent = None,
    inputs: InputLevel = None,
    source: Annotated[
        str | None, typer.Option(help="The values' origin or level of theory, to show with predictions.")
    ] = None,
    preset: Annotated[Preset | None, typer.Option(help="Train a new network of this size, with no parent.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Default: by the table's size.")] = None,
    members: Annotated[int | None, typer.Option(help="Networks in the ensemble. Default: one for each fold.")] = None,
    learning_rate: float = FinetuneSettings.learning_rate,
    batch_size: int = FinetuneSettings.batch_size,
    seed: Seed = 0,
    smiles_column: SmilesColumns = None,
    workers: WorkerCount = None,
    device: Device = "cpu",
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Train a model on your own table, with calibrated 90% intervals, and log it to the lake's MLflow.

    Example: ocnet finetune dyes.csv --target absorption_nm --target emission_nm --out my_model
    """
    from ocnet.learn.training.ensemble import train_ensemble
    from ocnet.model.device import resolve_device
    from ocnet.workflows.finetune import validate_output_directory, write_row_reports
    from ocplatform.lake.store import Lake
    from ocplatform.tracking.registry import resolve_model
    from ocplatform.tracking.runs import FileInput
    from ocplatform.tracking.store import TrackingStore
    from ocplatform.training.finetuning import FinetuneRequest, run_finetuning

    data = DataSettings(
        targets=tuple(target),
        features=tuple(feature or ()),
        split=split,
        split_column=split_column,
        group_column=group_column,
        weight_column=weight_column,
        solvent=solvent,
        inputs=inputs,
        seed=seed,
        source=source,
    )
    settings = FinetuneSettings(
        preset=preset, epochs=epochs, members=members, learning_rate=learning_rate, batch_size=batch_size, seed=seed
    )
    validate_output_directory(out)
    train_here = partial(train_ensemble, device=resolve_device(device))
    tracking = TrackingStore.from_lake(lake, tracking_uri)
    tracking.validate_writable()
    file_inputs = [FileInput.from_path(Path(file))] if Path(file).is_file() else []
    request = FinetuneRequest(
        stage="finetune",
        model_name=out.absolute().name,
        source=file,
        rows_digest=file_inputs[0].version if file_inputs else "",
        inputs=file_inputs,
        data=data,
        settings=settings,
        smiles_column=smiles_column,
        parent=None if preset and parent == DEFAULT_PARENT else resolve_model(parent, tracking),
        device=device,
    )
    with show_progress_bars() as on_progress:
        prepared = request.prepare(workers, on_progress)
    _print_summary(prepared)
    if not tracking_uri:
        Lake.create(lake)
    with show_progress_bars() as on_progress:
        model, result = run_finetuning(tracking, prepared, train_here, out, on_progress, calibration_device=device)
    write_row_reports(result, out)
    print_table([result.scores], allow_vertical=False)
    typer.echo(f"Wrote the model to {out}, and registered it as {model.uri}.", err=True)


def _print_summary(prepared: PreparedFinetuning) -> None:
    dataset, skipped, settings = prepared.inputs.dataset, prepared.inputs.skipped, prepared.settings
    report_failures(skipped.filter("left_out")["reason"], "rows were left out")
    report_failures(skipped.filter(left_out=False)["reason"], "values or inputs were missing")
    metadata = dataset.metadata
    samples = f"{metadata.feature_spec.kind}s{' in solvents' if metadata.assumed_solvent else ''}"
    validation = f"{dataset.fold_count}-fold cross-validation" if dataset.fold_count > 1 else "a validation set"
    typer.echo(
        f"Training on {dataset.get_training_mask().sum():,} of {len(dataset.values):,} rows of {samples}, with "
        f"{metadata.feature_spec.inputs} inputs and {validation} "
        f"(members: {settings.members}, epochs: {settings.epochs}, device: {prepared.plan.device}).",
        err=True,
    )
    for target in metadata.targets:
        if target.magnitude:
            typer.echo(f"The sign of {target.name} looks like an arbitrary phase; learning its magnitude.", err=True)
