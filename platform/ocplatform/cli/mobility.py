"""`ocnet mobility`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ocnet.film.settings import FilmSettings
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.transport.settings import CARRIERS, Solver, TransportSettings
from ocplatform.cli.couple import CouplingLevelOption
from ocplatform.cli.film import Dopant, DopantPercent, DurationPs, MoleculeCount
from ocplatform.cli.options import Device, Out, Seed, SmilesColumn, WorkerCount
from ocplatform.cli.output import validate_output_path, write_results

InnerReorg = Annotated[float | None, typer.Option(help="The inner-sphere λ, instead of computing it by DFT.")]


def mobility(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A file of molecules, a SMILES, a crystal (.cif) or a morphology (.gro, .pdb)."
        ),
    ],
    carrier: Annotated[Literal["hole", "electron", "both"], typer.Option(help="One carrier needs less DFT.")] = "both",
    temperature_k: Annotated[list[float] | None, typer.Option(help="Repeat it for several. Default: 300.")] = None,
    field_v_cm: Annotated[list[float] | None, typer.Option(help="Repeat it for several. Default: 0.")] = None,
    hole_reorg_ev: InnerReorg = None,
    electron_reorg_ev: InnerReorg = None,
    outer_reorg_ev: Annotated[float, typer.Option(help="The outer-sphere λ.")] = TransportSettings.outer_reorg_ev,
    permittivity: Annotated[float, typer.Option(help="Relative permittivity.")] = TransportSettings.permittivity,
    disorder: Annotated[bool, typer.Option(help="Whether site energies vary. In the OCNet paper they do not.")] = True,
    paper_pairs: Annotated[
        bool, typer.Option("--paper-pairs", help="Pair centers of mass within 10 Å, not atoms within 5 Å.")
    ] = False,
    level: CouplingLevelOption = CouplingSettings.level,
    solver: Annotated[Solver, typer.Option(help="Master equation or kinetic Monte Carlo.")] = TransportSettings.solver,
    hops: Annotated[int, typer.Option(help="Number of hops, for --solver kmc.")] = TransportSettings.hops,
    molecules: MoleculeCount = FilmSettings.molecules,
    duration_ps: DurationPs = FilmSettings.duration_ps,
    dopant: Dopant = None,
    dopant_percent: DopantPercent = None,
    seed: Seed = FilmSettings.seed,
    out: Out = None,
    smiles_column: SmilesColumn = None,
    workers: WorkerCount = None,
    device: Device = "cpu",
    cache: Annotated[
        Path | None, typer.Option(help="A directory that stores films, couplings and λ, for reuse by later runs.")
    ] = None,
) -> None:
    """Compute the hole and electron mobility of each molecule's amorphous film, or of a crystal.

    The film and the DFT reorganization energies dominate the run time; --cache keeps them.

    Example: ocnet mobility 'c1cc2sccc2s1' --molecules 64 --duration-ps 40 --field-v-cm 0 --field-v-cm 4e5
    """
    from ocnet.workflows.mobility import mobility

    validate_output_path(out, file)
    results = mobility.stream(
        file,
        carriers=CARRIERS if carrier == "both" else [carrier],
        temperatures_k=temperature_k or TransportSettings.temperatures_k,
        fields_v_cm=field_v_cm or TransportSettings.fields_v_cm,
        hole_reorg_ev=hole_reorg_ev,
        electron_reorg_ev=electron_reorg_ev,
        outer_reorg_ev=outer_reorg_ev,
        permittivity=permittivity,
        disorder=disorder,
        paper_pairs=paper_pairs,
        level=level,
        solver=solver,
        hops=hops,
        molecules=molecules,
        duration_ps=duration_ps,
        seed=seed,
        dopant=dopant,
        dopant_percent=dopant_percent,
        smiles_column=smiles_column,
        workers=workers,
        device=device,
        cache=cache,
    )
    write_results(results, out)
