"""Couplings of the dimers in a file."""

from functools import partial

import polars as pl

from ocnet.errors import InputError
from ocnet.io.entry import Entry
from ocnet.io.results import Row
from ocnet.io.table import Source, read_table
from ocnet.quantum.couplings.dimer import split_dimer
from ocnet.quantum.couplings.fragments import FragmentSelection
from ocnet.quantum.couplings.orbital_pairs import list_orbital_columns
from ocnet.quantum.couplings.projection import COUPLING_COLUMNS
from ocnet.quantum.couplings.settings import CouplingLevel, CouplingSettings
from ocnet.workers import count_local_cores
from ocnet.workflows.pair_couplings import compute_dimer_columns
from ocnet.workflows.rows import ResultStream, make_table_workflow, map_rows

_TIMEOUTS_S = {"fast": 600, "model": 600, "dft": 86_400}


@make_table_workflow
def couple(
    source: Source,
    level: CouplingLevel = CouplingSettings.level,
    functional: str = CouplingSettings.functional,
    basis: str = CouplingSettings.basis,
    workers: int | None = None,
    next_orbitals: bool = False,
    first_atoms: str | None = None,
    second_atoms: str | None = None,
) -> ResultStream:
    """Compute the HOMO–HOMO and LUMO–LUMO couplings of each frame of a structure file.

    Args:
        source: A file whose frames each hold two neutral molecules, identical or not, with atoms in any order.
        level: `fast`, `model` or `dft`.
        functional: The PySCF functional of the `dft` level.
        basis: The PySCF basis of the `dft` level.
        workers: The number of processes. Default: one for each core.
        next_orbitals: Whether to add the signed couplings and site energies of HOMO−1 and LUMO+1.
        first_atoms: The atoms of the first fragment, counted from 1, such as "1-12,25". Default: the two molecules of
            each frame are identified by their bonds.
        second_atoms: The atoms of the second fragment. Default: all other atoms.

    Returns:
        The input columns, the absolute and signed couplings in meV, the site energies, `method` and `status`.

    Raises:
        InputError: `source` is unreadable or a setting is invalid.
    """
    settings = CouplingSettings(level, functional, basis)
    settings.validate()
    if first_atoms is None and second_atoms is not None:
        raise InputError(f"`second_atoms` requires `first_atoms`; got only second_atoms={second_atoms!r}.")
    selection = None if first_atoms is None else FragmentSelection.from_text(first_atoms, second_atoms)
    columns = [*COUPLING_COLUMNS, *list_orbital_columns(next_orbitals)]
    schema = dict.fromkeys(columns, pl.Float64) | {"method": pl.String}
    table = read_table(source)
    # DFT gets threads only for cores that would otherwise idle: threads scale poorly, and spin on a busy machine.
    thread_count = max(count_local_cores() // table.row_count, 1) if level == "dft" and not workers else 1
    function = partial(_couple_entry, settings=settings, selection=selection, columns=columns)
    return map_rows(table, function, schema, _TIMEOUTS_S[level], workers, thread_count)


def _couple_entry(
    entry: Entry, settings: CouplingSettings, selection: FragmentSelection | None, columns: list[str]
) -> Row:
    frame = entry.load_geometry()
    first, second, parent = selection.split_frame(frame) if selection else (*split_dimer(frame), None)
    values = compute_dimer_columns(first, second, settings, parent)
    method = settings.method + ("; block diagonalization" if parent else "")
    return {name: values.get(name) for name in columns} | {"method": method}
