"""The whole molecules of a crystal's unit cell, from a CIF file."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ocnet.errors import InputError, ItemError
from ocnet.film.assembly import assemble_film, validate_fragment
from ocnet.film.cif.atoms import read_cell_atoms
from ocnet.film.cif.blocks import CifBlock, read_cif_blocks
from ocnet.film.cif.cell import read_cell_angstrom, read_symmetry_operations
from ocnet.film.cif.composition import (
    has_formula,
    validate_composition,
    validate_neutrality,
)
from ocnet.film.cif.disorder import resolve_disorder
from ocnet.film.cif.hydrogens import add_carbon_hydrogens
from ocnet.film.cif.solvents import split_solvent
from ocnet.film.elements import count_elements
from ocnet.film.fragments import find_fragments
from ocnet.film.state import Film


class Crystal(NamedTuple):
    """A unit cell, with notes on how it differs from its file."""

    unit_cell: Film
    notes: list[str]


def read_crystal(path: Path | str, block: str | None = None) -> Film:
    """Read one unit cell, without solvent and with its disorder resolved.

    Args:
        path: A CIF file.
        block: The name of the data block, without `data_`. It is needed if the file has several structures.

    Raises:
        InputError: The file is unreadable, `block` selects no single structure, or `build_crystal` rejects it.
    """
    path = Path(path)
    blocks = read_cif_blocks(path)
    matches = [candidate for candidate in blocks if block is None or candidate.name.lower() == block.lower()]
    if len(matches) != 1:
        names = ", ".join(candidate.name for candidate in blocks[:10])
        raise InputError(
            f"`block` must name one of the {len(blocks)} structures in {path.name} ({names}); got {block!r}."
        )
    try:
        return build_crystal(matches[0]).unit_cell
    except ItemError as error:
        raise InputError(f"Cannot use the crystal in {path.name}: {error}.") from None


def build_crystal(block: CifBlock) -> Crystal:
    """Build the unit cell of `block`. Its first species is the largest molecule.

    Raises:
        ItemError: A needed tag is malformed, the atoms are not neutral closed-shell molecules, or they contradict the
            declared formula, Z or density.
    """
    validate_neutrality(block)
    cell = read_cell_angstrom(block)
    listed_atoms = read_cell_atoms(block, cell, read_symmetry_operations(block))
    atoms = resolve_disorder(listed_atoms, cell)
    if not (atoms.atomic_numbers > 1).any():
        raise ItemError("input", "no heavy atom has an occupancy of 0.5 or more")
    fragments, solvent = split_solvent(find_fragments(atoms.geometry, cell, atoms.occupancies))
    listed_count = sum(len(fragment.geometry) for fragment in fragments)
    if has_formula(block):
        fragments = [add_carbon_hydrogens(f) if f.has_undercoordinated_carbon else f for f in fragments]
    for fragment in fragments:
        validate_fragment(fragment)
    added_count = sum(len(fragment.geometry) for fragment in fragments) - listed_count
    notes = validate_composition(
        block,
        float(np.linalg.det(cell)),
        count_elements(listed_atoms.atomic_numbers, listed_atoms.occupancies),
        [count_elements(fragment.geometry.atomic_numbers) for fragment in fragments],
        has_added_hydrogens=added_count > 0,
    )
    if added_count:
        notes.append(f"{added_count} hydrogens in each cell were placed by geometry")
    if any((fragment.occupancies < 1).any() for fragment in fragments):
        notes.append("one part of each disordered group was kept")
    if solvent:
        formulas = Counter(fragment.formula for fragment in solvent)
        notes.append("solvent dropped: " + ", ".join(f"{count} {formula}" for formula, count in formulas.items()))

    return Crystal(assemble_film(fragments, cell, is_crystalline=True), notes)
