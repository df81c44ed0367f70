"""Amorphous films of the molecules in a file."""

import hashlib
from functools import partial
from pathlib import Path

import polars as pl

from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.film.blend import Blend
from ocnet.film.settings import FilmSettings
from ocnet.io.entry import Entry
from ocnet.io.output import write_output_file
from ocnet.io.results import Row
from ocnet.io.table import Source, read_table
from ocnet.workers import count_local_cores
from ocnet.workflows.rows import ResultStream, make_table_workflow, map_rows

_MIN_CONVERGED_DURATION_PS = 50
_SCHEMA = {
    "density_g_cm3": pl.Float64,
    "molecules": pl.Int64,
    "dopant_molecules": pl.Int64,
    "box_angstrom": pl.Float64,
    "structure_file": pl.String,
    "standard_smiles": pl.String,
    "method": pl.String,
    "device": pl.String,
    "note": pl.String,
}


@make_table_workflow
def make_films(
    source: Source,
    prefix: Path | str = "film",
    *,
    molecules: int = FilmSettings.molecules,
    duration_ps: float = FilmSettings.duration_ps,
    seed: int = FilmSettings.seed,
    dopant: str | None = None,
    dopant_percent: float | None = None,
    smiles_column: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
) -> ResultStream:
    """Simulate an amorphous film of each molecule, and report its density at 300 K and 1 bar.

    Args:
        source: A file, a SMILES or material name, a list of them, or a data frame.
        prefix: Each structure is written to `PREFIX-HASH.pdb`, with a hash of the molecules and the settings.
        molecules: Number of molecules in the box.
        duration_ps: Total length of the melt, the quench and the equilibration.
        seed: Seed of the packing and the dynamics.
        dopant: A molecule to blend into each host.
        dopant_percent: The dopant's percentage by mass.
        smiles_column: The column of structures, if its name is not recognized.
        workers: Number of processes. By default one for each core.
        device: "cpu", "cuda" or "cuda:N", for the molecular dynamics.

    Returns:
        One row for each input row, with a `status`.

    Raises:
        InputError: `source` cannot be read, a setting is invalid, or OpenMM cannot use `device`.
    """
    from ocnet.film.simulation.platforms import validate_device  # Deferred: it loads OpenMM.

    settings, blend = FilmSettings(molecules, duration_ps, seed), Blend(dopant, dopant_percent)
    validate_device(device)
    table = read_table(source, smiles_column)
    function = partial(_make_film_row, settings=settings, blend=blend, prefix=Path(prefix).absolute(), device=device)
    return map_rows(table, function, _SCHEMA, settings.timeout_s, *allocate_cores(workers, table.row_count), device)


def allocate_cores(max_worker_count: int | None, item_count: int) -> tuple[int, int]:
    """Return the number of workers, at most `max_worker_count` and `item_count`, and the threads of each."""
    worker_count = max(min(max_worker_count or count_local_cores(), item_count), 1)
    return worker_count, max(count_local_cores() // worker_count, 1)


def get_film_inputs(host: Molecule, conformer: Geometry | None, settings: FilmSettings, blend: Blend) -> tuple:
    """Return the values that identify the film of `host`, from `conformer`, with `settings` and `blend`."""
    return (
        host.smiles,
        conformer and conformer.positions_angstrom.tolist(),
        settings.method + blend.method,
        settings.seed,
    )


def join_notes(*notes: str | None) -> str | None:
    """Return the non-empty `notes` as one cell, or None."""
    return "; ".join(filter(None, notes)) or None


def _make_film_row(entry: Entry, settings: FilmSettings, blend: Blend, prefix: Path, device: str) -> Row:
    # Deferred: only the workers need xTB and SciPy.
    from ocnet.film.pdb import format_pdb
    from ocnet.film.simulation.amorphous import make_film

    host, conformer = entry.load()
    method = settings.method + blend.method
    inputs = repr(get_film_inputs(host, conformer, settings, blend))
    path = Path(f"{prefix}-{hashlib.blake2b(inputs.encode(), digest_size=5).hexdigest()}.pdb")
    with write_output_file(path) as temporary_path:
        film = make_film([host, *blend.dopants], settings, blend.mass_weights, conformer, device)
        temporary_path.write_text(format_pdb(film))
    notes = [
        host.note,
        f"{settings.molecules} molecules are too few for a periodic box" if len(film) > settings.molecules else "",
        "the run is too short for the density to converge" if settings.duration_ps < _MIN_CONVERGED_DURATION_PS else "",
    ]
    return {
        "density_g_cm3": film.density_g_cm3,
        "molecules": len(film),
        "dopant_molecules": int((film.species_index > 0).sum()),
        "box_angstrom": film.cell_angstrom[0, 0],
        "structure_file": str(path),
        "standard_smiles": host.smiles,
        "method": method,
        "device": device,
        "note": join_notes(*notes),
    }
