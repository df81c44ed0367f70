"""`ocnet generate`."""

from pathlib import Path
from typing import Annotated

import typer

from ocnet.chem.generation.settings import GenerationSettings
from ocplatform.cli.options import Out, Seed, WorkerCount
from ocplatform.cli.output import validate_output_path, write_results

_DEFAULT = GenerationSettings()


def generate(
    count: Annotated[int, typer.Option(min=1, help="The number of distinct molecules.")],
    seed: Seed = _DEFAULT.seed,
    min_heavy_atoms: Annotated[int, typer.Option(help="Minimum heavy-atom count.")] = _DEFAULT.min_heavy_atoms,
    max_heavy_atoms: Annotated[int, typer.Option(help="Maximum heavy-atom count.")] = _DEFAULT.max_heavy_atoms,
    fused_share: Annotated[float, typer.Option(help="Weight of fused ring systems.")] = _DEFAULT.fused_share,
    assembled_share: Annotated[float, typer.Option(help="Weight of linked fragments.")] = _DEFAULT.assembled_share,
    iridium_share: Annotated[float, typer.Option(help="Weight of iridium complexes.")] = _DEFAULT.iridium_share,
    rings: Annotated[Path | None, typer.Option(help="A CSV file that replaces the shipped ring list.")] = None,
    fragments: Annotated[Path | None, typer.Option(help="A CSV file that replaces the shipped fragment list.")] = None,
    ligands: Annotated[Path | None, typer.Option(help="A CSV file that replaces the shipped ligand list.")] = None,
    workers: WorkerCount = None,
    out: Out = None,
) -> None:
    """Generate conjugated molecules: fused rings, linked fragments and iridium complexes.

    Example: ocnet generate --count 1000 --seed 7 --max-heavy-atoms 60 --out candidates.csv
    """
    from ocnet.workflows.generate import generate

    validate_output_path(out, rings, fragments, ligands)
    weights = fused_share, assembled_share, iridium_share
    settings = GenerationSettings(seed, min_heavy_atoms, max_heavy_atoms, *weights, rings, fragments, ligands)
    write_results(generate.stream(count, settings, workers), out)
