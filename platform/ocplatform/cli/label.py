"""`ocnet label`."""

from typing import Annotated

import typer

from ocnet.quantum.labels import LabelLevel, LabelSettings
from ocplatform.cli.options import Basis, File, Functional, Out, SmilesColumn, WorkerCount
from ocplatform.cli.output import validate_output_path, write_results


def label(
    file: File,
    level: Annotated[
        LabelLevel,
        typer.Option(help="fast: GFN2 at a force-field geometry. xtb: GFN2, relaxed. dft: refined with PySCF."),
    ] = LabelSettings.level,
    functional: Functional = LabelSettings.functional,
    basis: Basis = LabelSettings.basis,
    out: Out = None,
    smiles_column: SmilesColumn = None,
    workers: WorkerCount = None,
) -> None:
    """Compute orbital, excitation and reorganization energies by quantum chemistry.

    Example: ocnet label molecules.csv --level fast --out labels.csv
    """
    from ocnet.workflows.label import label

    validate_output_path(out, file)
    write_results(label.stream(file, level, functional, basis, smiles_column, workers), out)
