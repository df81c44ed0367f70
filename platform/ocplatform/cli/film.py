"""`ocnet film`."""

from typing import Annotated

import typer

from ocnet.film.settings import FilmSettings
from ocplatform.cli.options import Device, File, Out, Seed, SmilesColumn, WorkerCount
from ocplatform.cli.output import validate_output_path, write_results

MoleculeCount = Annotated[int, typer.Option(help="Molecules in the box; increased if too few for a periodic box.")]
DurationPs = Annotated[float, typer.Option(help="Length of the melt, quench and equilibration together, in ps.")]
Dopant = Annotated[str | None, typer.Option(help="The SMILES or name of a molecule to blend into each host.")]
DopantPercent = Annotated[float | None, typer.Option(help="The dopant's percentage by mass.")]


def film(
    file: File,
    molecules: MoleculeCount = FilmSettings.molecules,
    duration_ps: DurationPs = FilmSettings.duration_ps,
    dopant: Dopant = None,
    dopant_percent: DopantPercent = None,
    seed: Seed = FilmSettings.seed,
    out: Out = None,
    smiles_column: SmilesColumn = None,
    workers: WorkerCount = None,
    device: Device = "cpu",
) -> None:
    """Simulate an amorphous film of each molecule, and report its density.

    Each structure is written to a PDB file beside the table, or in the current directory. With the defaults, a
    molecule of 80 atoms needs 10 to 15 minutes of one core.

    Example: ocnet film 'c1ccc2c(c1)oc1ccccc12' --molecules 48 --duration-ps 100 --out films.csv
    """
    from ocnet.workflows.film import make_films

    validate_output_path(out, file)
    results = make_films.stream(
        file,
        out.parent / out.stem if out else "film",
        molecules=molecules,
        duration_ps=duration_ps,
        seed=seed,
        dopant=dopant,
        dopant_percent=dopant_percent,
        smiles_column=smiles_column,
        workers=workers,
        device=device,
    )
    write_results(results, out)
