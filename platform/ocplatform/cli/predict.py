"""`ocnet predict`, `ocnet embed` and `ocnet evaluate`. The workflows are imported lazily to keep `--help` fast."""

from pathlib import Path
from typing import Annotated

import typer

from ocnet.errors import InputError
from ocnet.learn.shipped import DEFAULT_MODELS, DEFAULT_PARENT
from ocplatform.cli.options import DEFAULT_LAKE, Device, File, LakeUri, Out, SmilesColumn, TrackingUri, WorkerCount
from ocplatform.cli.output import print_table, validate_output_path, write_results
from ocplatform.cli.progress import report_failures, show_progress_bars

_MODEL_HELP = "electronic, optical, pce, a model directory or a models:/ URI"
Solvent = Annotated[
    str | None, typer.Option(help="A name, an abbreviation or a SMILES, for all rows. Default: the solvent column.")
]
SmilesColumns = Annotated[
    list[str] | None,
    typer.Option("--smiles-column", help="The SMILES column. Repeat it for a model of several components."),
]
Fast = Annotated[bool, typer.Option("--fast", help="Use the molecular graph only: no conformer and no GFN2.")]


def predict(
    file: File,
    model: Annotated[list[str], typer.Option(help=f"{_MODEL_HELP}. May be repeated.")] = [*DEFAULT_MODELS],  # noqa: B006
    solvent: Solvent = None,
    acceptor: Annotated[
        str | None, typer.Option(help="A SMILES or a name, for all rows, if the model was trained with an acceptor.")
    ] = None,
    fast: Fast = False,
    explain: Annotated[
        str | None, typer.Option(help="A predicted column: add the orbitals by atom and each substituent's effect.")
    ] = None,
    out: Out = None,
    smiles_column: SmilesColumns = None,
    workers: WorkerCount = None,
    device: Device = "cpu",
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Predict energies, spectra or a fine-tuned model's targets, each with a 90% interval.

    Example: ocnet predict 'CCN(CC)c1ccc2c(C)cc(=O)oc2c1' --solvent ethanol
    """
    from ocnet.workflows.predict import assign_model_names, predict

    validate_output_path(out, file)
    models = {
        name: locate_model_option(str(uri), lake, tracking_uri) for name, uri in assign_model_names(model).items()
    }
    components = {"acceptor": acceptor} if acceptor else None
    write_results(predict.stream(file, models, solvent, fast, smiles_column, workers, device, components, explain), out)


def embed(
    file: File,
    model: Annotated[str, typer.Option(help=f"encoder, {_MODEL_HELP}, or a Uni-Mol checkpoint.")] = DEFAULT_PARENT,
    fast: Fast = False,
    out: Out = None,
    smiles_column: SmilesColumn = None,
    workers: WorkerCount = None,
    device: Device = "cpu",
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Compute the encoder's vector for each molecule or dimer.

    Example: ocnet embed molecules.csv --out vectors.parquet
    """
    from ocnet.workflows.embed import embed

    validate_output_path(out, file)
    location = locate_model_option(model, lake, tracking_uri)
    write_results(embed.stream(file, location, fast, smiles_column, workers, device), out)


def evaluate(
    file: File,
    model: Annotated[str, typer.Option(help=f"{_MODEL_HELP}.")],
    split_column: Annotated[str | None, typer.Option(help="Score only the rows with test in this column.")] = None,
    solvent: Solvent = None,
    fast: Fast = False,
    out: Out = None,
    plot: Annotated[Path, typer.Option(help="The parity plot: a .png, .svg or .pdf file.")] = Path("parity.png"),
    smiles_column: SmilesColumns = None,
    workers: WorkerCount = None,
    device: Device = "cpu",
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Score a model on reference values: errors, rank correlation, interval coverage and a parity plot.

    Example: ocnet evaluate dyes.csv --model optical --split-column split
    """
    from ocnet.io.output import write_table
    from ocnet.workflows.evaluate import draw_parity_plot, evaluate

    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot must end in .png, .svg or .pdf; got {plot.name}.")
    validate_output_path(out, file)
    validate_output_path(plot, file)
    location = locate_model_option(model, lake, tracking_uri)
    with show_progress_bars() as on_progress:
        result = evaluate(file, location, split_column, solvent, fast, smiles_column, workers, on_progress, device)
    report_failures(result.problems, "rows or values could not be scored")
    if result.pairs.is_empty():
        raise InputError("No row has both a reference value and a prediction.")
    print_table([result.scores], allow_vertical=False)
    if out:
        write_table([result.scores], out)
    draw_parity_plot(result.pairs, plot)
    typer.echo(f"Wrote the parity plot to {plot}.", err=True)


def locate_model_option(model: str, lake: str, tracking_uri: str | None) -> str:
    """Return `model`, or for a `models:/` URI its directory in the registry of `lake` or `tracking_uri`."""
    from ocplatform.tracking.registry import locate_model
    from ocplatform.tracking.store import TrackingStore

    return locate_model(model, TrackingStore.from_lake(lake, tracking_uri))
