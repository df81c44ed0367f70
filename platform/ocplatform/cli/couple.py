"""`ocnet couple`."""

from typing import Annotated

import typer

from ocnet.quantum.couplings.settings import CouplingLevel, CouplingSettings
from ocplatform.cli.options import Basis, Functional, Out, WorkerCount
from ocplatform.cli.output import validate_output_path, write_results

CouplingLevelOption = Annotated[
    CouplingLevel,
    typer.Option(help="fast: GFN2, calibrated on DFT. model: fast with a learned correction. dft: dimer projection."),
]


def couple(
    dimers: Annotated[
        str,
        typer.Argument(metavar="DIMERS", help="An .xyz, .sdf, .mol2, .pdb or .gjf file with two molecules per frame."),
    ],
    level: CouplingLevelOption = CouplingSettings.level,
    functional: Functional = CouplingSettings.functional,
    basis: Basis = CouplingSettings.basis,
    next_orbitals: Annotated[bool, typer.Option("--next-orbitals", help="Add HOMO−1 and LUMO+1.")] = False,
    first_atoms: Annotated[
        str | None, typer.Option(help="The first fragment of a covalent dimer, by atom number, such as 1-12,25.")
    ] = None,
    second_atoms: Annotated[str | None, typer.Option(help="The second fragment. Default: all other atoms.")] = None,
    out: Out = None,
    workers: WorkerCount = None,
) -> None:
    """Compute the HOMO and LUMO couplings of dimers, in meV, and their site energies.

    The two molecules may differ, and their atoms may be in any order.

    Example: ocnet couple dimers.xyz --level dft --out couplings.csv
    """
    from ocnet.workflows.couple import couple

    validate_output_path(out, dimers)
    write_results(
        couple.stream(dimers, level, functional, basis, workers, next_orbitals, first_atoms, second_atoms), out
    )
