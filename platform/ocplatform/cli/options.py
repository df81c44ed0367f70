"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A table with a SMILES column (.csv, .xlsx, .parquet), a structure file (.smi, .sdf, .xyz, .mol2, .pdb, "
        ".gjf), a SMILES or a material's name.",
    ),
]
Out = Annotated[Path | None, typer.Option(help="A .csv, .parquet, .xlsx, .sdf or .html file. Default: print.")]
SmilesColumn = Annotated[str | None, typer.Option(help="The SMILES column. Default: detected from the header.")]
WorkerCount = Annotated[int | None, typer.Option("--workers", min=1, help="Worker processes. Default: one per core.")]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Device = Annotated[str, typer.Option(help="The compute device: cpu, cuda or cuda:N.")]
Functional = Annotated[str, typer.Option(help="The PySCF functional of --level dft.")]
Basis = Annotated[str, typer.Option(help="The PySCF basis of --level dft.")]

DEFAULT_LAKE = "./lake"
LakeUri = Annotated[str, typer.Option("--lake", envvar="OCNET_LAKE", help="The lake: a directory or an s3:// URI.")]
TrackingUri = Annotated[
    str | None,
    typer.Option(envvar="MLFLOW_TRACKING_URI", help="An MLflow server. Default: SQLite in the lake's directory."),
]
RayAddress = Annotated[str | None, typer.Option("--address", help="A Ray cluster. Default: start Ray on this machine.")]
