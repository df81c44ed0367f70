"""Quantum-chemical labels for each molecule of a file."""

from functools import lru_cache, partial

import polars as pl

from ocnet.chem.molecule import Molecule
from ocnet.chem.polymers import RepeatUnit, extrapolate_properties
from ocnet.io.entry import Entry
from ocnet.io.results import Row
from ocnet.io.table import Source, read_table
from ocnet.quantum import labels
from ocnet.quantum.labels import LabelLevel, LabelSettings
from ocnet.workflows.rows import ResultStream, make_table_workflow, map_rows

_TEXT_COLUMNS = ("standard_smiles", "method", "note")


@make_table_workflow
def label(
    source: Source,
    level: LabelLevel = LabelSettings.level,
    functional: str = LabelSettings.functional,
    basis: str = LabelSettings.basis,
    smiles_column: str | None = None,
    workers: int | None = None,
) -> ResultStream:
    """Compute orbital and excitation energies and, above the `fast` level, ionization and reorganization energies.

    Args:
        source: A file, a SMILES, a list of SMILES or a frame. A 3D structure is the initial geometry, and a polymer is
            extrapolated from two oligomers.
        level: `fast`, `xtb` or `dft`.
        functional: The PySCF functional of the `dft` level.
        basis: The PySCF basis of the `dft` level.
        smiles_column: The SMILES column. Default: detected from the header.
        workers: The number of processes. Default: one for each core.

    Returns:
        The input columns, the properties, `standard_smiles` (the structure that was computed), `method`, `note` (any
        change to the input, such as a dropped counter-ion) and `status`.

    Raises:
        InputError: `source` is unreadable or a setting is invalid.
    """
    settings = LabelSettings(level, functional, basis)
    schema = dict.fromkeys(settings.property_names, pl.Float64) | dict.fromkeys(_TEXT_COLUMNS, pl.String)
    table = read_table(source, smiles_column)
    return map_rows(table, partial(_label_entry, settings=settings), schema, settings.timeout_s, workers)


def _label_entry(entry: Entry, settings: LabelSettings) -> Row:
    if unit := entry.load_repeat_unit():
        return _label_polymer(unit, settings)
    molecule, start = entry.load()
    if start is None:
        properties = _compute_cached_properties(molecule, settings)
    else:
        properties = labels.label(molecule, settings, start).properties
    return properties | {"standard_smiles": molecule.smiles, "method": settings.method, "note": molecule.note or None}


def _label_polymer(unit: RepeatUnit, settings: LabelSettings) -> Row:
    oligomers = unit.build_oligomers()
    properties = {length: _compute_cached_properties(molecule, settings) for length, molecule in oligomers.items()}
    notes = [unit.note, f"extrapolated from oligomers of {' and '.join(map(str, oligomers))} units"]
    texts = {"standard_smiles": unit.smiles, "method": settings.method, "note": "; ".join(filter(None, notes))}
    return extrapolate_properties(properties) | texts


@lru_cache(maxsize=4096)  # Different spellings of one molecule are distinct entries.
def _compute_cached_properties(molecule: Molecule, settings: LabelSettings) -> Row:
    return labels.label(molecule, settings).properties
