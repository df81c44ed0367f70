"""Element labels and Cartesian coordinates, as the structure formats write them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocnet.chem.geometry import Geometry
from ocnet.io.declarations import ATOMIC_NUMBERS
from ocnet.io.entry import Entry

_ATOMIC_NUMBERS_BY_LABEL = {
    label: number for symbol, number in ATOMIC_NUMBERS.items() for label in (symbol.lower(), str(number))
}
_NUMBERED_LABEL = re.compile(r"([a-z]{1,2})(?:[\d_(].*)?")
_MAX_COORDINATE_ANGSTROM = 1e6


def parse_element(label: str) -> int | None:
    """Return the atomic number for `label`, such as `C`, `6`, `CL` or `C12`, or None."""
    label = label.lower()
    if label not in _ATOMIC_NUMBERS_BY_LABEL and (match := _NUMBERED_LABEL.fullmatch(label)):
        label = match[1]
    return _ATOMIC_NUMBERS_BY_LABEL.get(label)


def parse_coordinate(text: str) -> float:
    """Return the number in `text`, or NaN. It may have a decimal comma, or a Fortran or Mathematica exponent."""
    try:
        return float(text.lower().replace("*^", "e").replace("d", "e").replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def build_atoms_entry(
    labels: Sequence[str], positions_angstrom: Any, charge: int = 0, smiles: str = "", lattice_angstrom: Any = ()
) -> Entry:
    """Return the entry for a list of atoms, or one with a `read_error`.

    Args:
        labels: The element label of each atom.
        positions_angstrom: (atoms, 3) the coordinates.
        charge: The total charge.
        smiles: The SMILES that the file gives for the atoms.
        lattice_angstrom: (3, 3) the lattice vectors, if the frame is periodic.
    """
    atomic_numbers = list(map(parse_element, labels))
    if None in atomic_numbers:
        return Entry(read_error=f"{labels[atomic_numbers.index(None)][:20]!r} is not an element")
    if not atomic_numbers:
        return Entry(read_error="the record has no atoms")
    try:
        positions = np.array(positions_angstrom, dtype=float).reshape(len(labels), 3)
    except ValueError, TypeError:
        positions = np.array([np.nan])
    if not np.all(np.abs(positions) < _MAX_COORDINATE_ANGSTROM):
        return Entry(read_error="the coordinates are not three numbers for each atom")
    lattice = tuple(tuple(map(float, vector)) for vector in lattice_angstrom)
    return Entry(smiles=smiles, atoms=Geometry(np.array(atomic_numbers), positions, charge), lattice_angstrom=lattice)
