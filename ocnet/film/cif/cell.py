"""The lattice and the symmetry operations of a CIF block."""

import gemmi
import numpy as np

from ocnet.arrays import Array
from ocnet.errors import ItemError
from ocnet.film.cif.blocks import CifBlock

# No molecular crystal has closer lattice planes. The upper limits bound the mesh of the electrostatics.
_MIN_PLANE_SPACING_ANGSTROM, _MAX_EDGE_ANGSTROM, _MAX_VOLUME_ANGSTROM3 = 2.0, 200.0, 250_000.0
_MAX_OPERATION_COUNT = 192
_OPERATION_TAGS = ("_space_group_symop_operation_xyz", "_symmetry_equiv_pos_as_xyz")
_HALL_TAGS = ("_space_group_name_hall", "_symmetry_space_group_name_hall")
_HERMANN_MAUGUIN_TAGS = ("_space_group_name_h-m_alt", "_symmetry_space_group_name_h-m")


def read_cell_angstrom(block: CifBlock) -> Array:
    """Return the lattice vectors of `block` as rows, with a along x and b in the xy plane.

    Raises:
        ItemError: A cell parameter is missing or impossible, or the cell is too thin or too large.
    """
    lengths = [_require_number(block, f"_cell_length_{axis}") for axis in "abc"]
    angles = [_require_number(block, f"_cell_angle_{name}") for name in ("alpha", "beta", "gamma")]
    size = " × ".join(f"{length:g}" for length in lengths) + " Å"
    if min(lengths) <= 0 or not 0 < min(angles) <= max(angles) < min(180, sum(angles) / 2) or sum(angles) >= 360:
        raise ItemError("input", f"the cell of {size} with angles {angles} is impossible")
    cell = np.array(gemmi.UnitCell(*lengths, *angles).orth.mat).T
    if max(lengths) > _MAX_EDGE_ANGSTROM or np.linalg.det(cell) > _MAX_VOLUME_ANGSTROM3:
        limits = f"{_MAX_EDGE_ANGSTROM:g} Å for an edge and {_MAX_VOLUME_ANGSTROM3:,.0f} Å³"
        raise ItemError("unsupported", f"the cell of {size} is too large: the limits are {limits}")
    face_areas = np.linalg.norm(np.cross(cell, np.roll(cell, 1, axis=0)), axis=1)
    if not np.linalg.det(cell) > _MIN_PLANE_SPACING_ANGSTROM * face_areas.max():
        raise ItemError("input", f"the cell of {size} is too thin for a molecule")
    return cell


def read_symmetry_operations(block: CifBlock) -> Array:
    """Return the (operations, 4, 4) Seitz matrices that `block` lists, or else those of the space group it names.

    Raises:
        ItemError: The block has neither, or the listed operations are malformed or incomplete.
    """
    triplets = next((block.values[tag] for tag in _OPERATION_TAGS if any(block.values.get(tag, ()))), None)
    operations = _parse_operations(triplets) if triplets else _look_up_operations(block)
    return np.array([operation.float_seitz() for operation in operations])


def _require_number(block: CifBlock, tag: str) -> float:
    if (number := block.get_number(tag)) is None:
        raise ItemError("input", f"{tag} is missing")
    return number


def _parse_operations(triplets: list[str]) -> list[gemmi.Op]:
    if len(triplets := list(dict.fromkeys(triplets))) > _MAX_OPERATION_COUNT:
        raise ItemError("input", f"{len(triplets):,} symmetry operations are listed; no space group has that many")
    operations = {}
    for triplet in triplets:
        try:
            operation = gemmi.Op(triplet.lower()).wrap()
            operation.inverse()  # Raises an error if the rotation is singular.
        except RuntimeError, ValueError:
            raise ItemError("input", f"{triplet[:40]!r} is not a symmetry operation; is it quoted?") from None
        operations[operation.triplet()] = operation
    for first in operations.values():
        for second in operations.values():
            if (product := (first * second).wrap().triplet()) not in operations:
                raise ItemError("input", f"the symmetry operations are not a group: {product!r} is missing")
    return list(operations.values())


def _look_up_operations(block: CifBlock) -> list[gemmi.Op]:
    hall_symbol = next(filter(None, map(block.get_text, _HALL_TAGS)), "")
    name = next(filter(None, map(block.get_text, _HERMANN_MAUGUIN_TAGS)), "")
    try:
        if hall_symbol:
            return list(gemmi.symops_from_hall(hall_symbol))
        # The angles select the hexagonal or the rhombohedral setting.
        alpha, gamma = (_require_number(block, f"_cell_angle_{angle}") for angle in ("alpha", "gamma"))
        if name and (space_group := gemmi.find_spacegroup_by_name(name, alpha, gamma)):
            return list(space_group.operations())
    except RuntimeError, ValueError:
        pass
    symbol = (hall_symbol or name)[:40]
    raise ItemError("input", f"no symmetry operations are listed, and the space group {symbol!r} is unknown")
