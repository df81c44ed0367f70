"""A `Film` from the bonded fragments of a user's periodic structure."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule, from_geometry
from ocnet.errors import ItemError
from ocnet.film.forcefield.charges import build_charged_species
from ocnet.film.fragments import Fragment
from ocnet.film.state import Film
from ocnet.quantum.optimization.minimizer import relax_geometry

_MAX_SPECIES_COUNT = 32  # Each needs its own DFT calculation.


def assemble_film(fragments: Sequence[Fragment], cell_angstrom: Array, is_crystalline: bool) -> Film:
    """Identify the molecule of each of `fragments`, and compute each species' partial charges.

    Args:
        fragments: The molecules, with all their hydrogens.
        cell_angstrom: The lattice vectors, as rows.
        is_crystalline: In a crystal the largest species comes first, and charges are those of its own conformer. In a
            film the most frequent comes first, and charges are those of a relaxed conformer, as in the force field.

    Raises:
        ItemError: A fragment is not a neutral closed-shell molecule, or there are more than 32 species.
    """
    molecules = [_perceive_molecule(fragment) for fragment in fragments]
    conformers = dict(reversed(molecules))
    if len(conformers) > _MAX_SPECIES_COUNT:
        raise ItemError("unsupported", f"there are {len(conformers)} species, and the limit is {_MAX_SPECIES_COUNT}")
    counts = Counter(molecule for molecule, _ in molecules)
    ordered = sorted(counts, key=lambda molecule: -(molecule.heavy_atom_count if is_crystalline else counts[molecule]))
    if not is_crystalline:
        conformers = {molecule: relax_geometry(conformer).geometry for molecule, conformer in conformers.items()}
    return Film(
        tuple(build_charged_species(molecule, conformers[molecule]) for molecule in ordered),
        np.array([ordered.index(molecule) for molecule, _ in molecules]),
        np.concatenate([geometry.positions_angstrom for _, geometry in molecules]),
        cell_angstrom,
        is_crystalline,
    ).wrap_into_cell()


def validate_fragment(fragment: Fragment) -> None:
    """Raise `ItemError` if `fragment` has overlapping atoms, is periodic, or lacks hydrogens on its carbons."""
    if fragment.has_overlap:
        raise ItemError("input", f"atoms of {fragment.formula} overlap: the cell, symmetry or occupancies are wrong")
    if fragment.is_periodic:
        reason = f"the bonds of {fragment.formula} continue from cell to cell: it is a polymer or a network"
        raise ItemError("unsupported", reason)
    if fragment.has_undercoordinated_carbon:
        raise ItemError("input", f"some carbons of {fragment.formula} have no hydrogens; add them first")


def _perceive_molecule(fragment: Fragment) -> tuple[Molecule, Geometry]:
    try:
        molecule, geometry = from_geometry(fragment.geometry)
    except ItemError as error:
        reason = f"{fragment.formula} is not a neutral closed-shell molecule: it is an ion or incomplete ({error})"
        raise ItemError(error.failure.kind, reason) from None
    if molecule.charge or len(geometry) != len(fragment.geometry):
        raise ItemError("unsupported", f"{fragment.formula} is not a single neutral molecule ({molecule.note})")
    return molecule, geometry
