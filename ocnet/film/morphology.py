"""A user's own amorphous morphology, from a `.gro` or `.pdb` file with a periodic box."""

from pathlib import Path

import gemmi
import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import MAX_ATOM_COUNT as MAX_MOLECULE_ATOM_COUNT
from ocnet.errors import ItemError
from ocnet.film.assembly import assemble_film, validate_fragment
from ocnet.film.elements import ELEMENTS, parse_element
from ocnet.film.fragments import find_fragments, validate_sparsity
from ocnet.film.settings import MAX_FILM_ATOM_COUNT
from ocnet.film.state import Film
from ocnet.units import G_CM3_PER_DALTON_ANGSTROM3

_MAX_FILE_BYTES = 200 * MAX_FILM_ATOM_COUNT
# The disorder model needs a sample of a bulk.
_MIN_MOLECULE_COUNT, _MIN_WIDTH_ANGSTROM, _DENSITY_RANGE_G_CM3 = 8, 8.0, (0.5, 4.0)


def is_morphology_file(path: Path) -> bool:
    """Return whether `path` is a `.gro` file, or a `.pdb` file with a cell and several residues or many atoms."""
    if path.suffix.lower() != ".pdb":
        return path.suffix.lower() == ".gro"
    try:
        structure = _read_pdb_structure(path)
    except ItemError:  # The reader of molecule files reports the cause.
        return False
    if not structure.cell.is_crystal() or not len(structure):
        return False
    return sum(map(len, structure[0])) > 1 or structure[0].count_atom_sites() > MAX_MOLECULE_ATOM_COUNT


def read_morphology(path: Path | str) -> Film:
    """Read the one frame of `path`. Bonds come from the coordinates, so molecules may be split by the box's faces.

    Raises:
        ItemError: The file is unreadable, or is not a bulk of neutral closed-shell molecules with all their hydrogens.
    """
    path = Path(path)
    atoms, cell = _read_gro(path) if path.suffix.lower() == ".gro" else _read_pdb(path)
    if len(atoms) > MAX_FILM_ATOM_COUNT:
        raise ItemError("unsupported", f"the box has {len(atoms):,} atoms, and the limit is {MAX_FILM_ATOM_COUNT:,}")
    if not np.isfinite([*atoms.positions_angstrom.ravel(), *cell.ravel()]).all():
        raise ItemError("input", "a coordinate or a box vector is not a number")
    volume = abs(np.linalg.det(cell))
    if not volume > _MIN_WIDTH_ANGSTROM * np.linalg.norm(np.cross(cell, np.roll(cell, 1, axis=0)), axis=1).max():
        raise ItemError("input", f"the box is less than {_MIN_WIDTH_ANGSTROM:g} Å wide")
    density = G_CM3_PER_DALTON_ANGSTROM3 * sum(ELEMENTS[number].weight for number in atoms.atomic_numbers) / volume
    if not _DENSITY_RANGE_G_CM3[0] < density < _DENSITY_RANGE_G_CM3[1]:
        raise ItemError("input", f"the density is {density:.2g} g/cm³; the box must be a bulk solid, with no vacuum")
    validate_sparsity(atoms.positions_angstrom @ np.linalg.inv(cell) % 1 @ cell, max_count=8)
    fragments = find_fragments(atoms, cell)
    for fragment in fragments:
        validate_fragment(fragment)
    if len(fragments) < _MIN_MOLECULE_COUNT:
        raise ItemError("input", f"the box has {len(fragments)} molecules; at least {_MIN_MOLECULE_COUNT} are needed")
    return assemble_film(fragments, cell, is_crystalline=False)


def _read_gro(path: Path) -> tuple[Geometry, Array]:
    from openmm import app, unit  # Deferred: only this format needs it.

    try:
        _validate_size(path)
        file = app.GromacsGroFile(str(path))
    except Exception as error:  # OpenMM raises a bare Exception for a malformed line.
        raise ItemError("input", f"cannot read {path.name}: {str(error).strip()[:200]}") from None
    _validate_frame_count(file.getNumFrames())
    numbers = np.array([parse_element("", name) for name in file.atomNames], dtype=int)
    positions = np.reshape(file.getPositions().value_in_unit(unit.angstrom), (-1, 3))
    return Geometry(numbers, positions), np.array(file.getPeriodicBoxVectors().value_in_unit(unit.angstrom))


def _read_pdb(path: Path) -> tuple[Geometry, Array]:
    structure = _read_pdb_structure(path)
    _validate_frame_count(len(structure))
    if not structure.cell.is_crystal() or structure.spacegroup_hm.replace(" ", "") not in ("", "P1"):
        raise ItemError(
            "input", "the file needs a CRYST1 record with the space group P 1; give a crystal as a CIF file"
        )
    atoms = [entry.atom for entry in structure[0].all()]
    numbers = np.array([atom.element.atomic_number or parse_element("", atom.name) for atom in atoms], dtype=int)
    return Geometry(numbers, np.reshape([atom.pos.tolist() for atom in atoms], (-1, 3))), np.array(
        structure.cell.orth.mat
    ).T


def _read_pdb_structure(path: Path) -> gemmi.Structure:
    try:
        _validate_size(path)
        return gemmi.read_pdb(str(path))
    except (OSError, RuntimeError, ValueError) as error:
        raise ItemError("input", f"cannot read {path.name}: {error}") from None


def _validate_size(path: Path) -> None:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {_MAX_FILE_BYTES // 10**6} MB")


def _validate_frame_count(frame_count: int) -> None:
    if frame_count != 1:
        raise ItemError("input", f"the file must have one complete frame, with its box; it has {frame_count}")
