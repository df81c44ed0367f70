"""The atom sites of a CIF block, expanded by symmetry over the unit cell."""

import re
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.film.cif.blocks import CifBlock, parse_cif_number
from ocnet.film.elements import parse_element
from ocnet.film.fragments import validate_sparsity
from ocnet.film.pairs import find_close_points

_MAX_IMAGE_COUNT = 100_000  # sites × operations
_MAX_ATOM_COUNT = 10_000
_MIN_FULL_OCCUPANCY, _MAX_OCCUPANCY = 0.99, 1.1
_COINCIDENCE_ANGSTROM = 0.1
# A fully occupied site this close to its own image is on a special position, with rounded coordinates.
_SPECIAL_POSITION_ANGSTROM = 0.4
# These bound the number of pairs in the distance searches. A hydrocarbon has 9 Å³ for each atom.
_MIN_ATOM_VOLUME_ANGSTROM3 = 4.0
_MAX_IMAGES_PER_VOXEL = 400
_COLUMNS = ("fract_x", "fract_y", "fract_z", "label", "type_symbol", "occupancy", "disorder_group", "calc_flag")


@dataclass(frozen=True, eq=False)
class CellAtoms:
    """Every listed atom of a unit cell, with all alternative positions of the disordered ones."""

    atomic_numbers: IntArray
    positions_angstrom: Array  # (atoms, 3)
    occupancies: Array
    # SHELX's PART: 0 if unassigned, and negative if the site's symmetry images are alternatives to it.
    disorder_groups: IntArray
    site_indices: IntArray
    operation_indices: IntArray

    def __len__(self) -> int:
        return len(self.atomic_numbers)

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.atomic_numbers, self.positions_angstrom)

    @property
    def is_partial(self) -> BoolArray:
        """Whether each atom is only partially occupied."""
        return self.occupancies < 1

    def select(self, selection: BoolArray | IntArray) -> Self:
        """Return the atoms that the mask or the indices `selection` select."""
        return replace(self, **{field.name: getattr(self, field.name)[selection] for field in fields(self)})


def read_cell_atoms(block: CifBlock, cell_angstrom: Array, operations: Array) -> CellAtoms:
    """Apply the Seitz matrices `operations` to the sites of `block`, in `cell_angstrom`, and merge coincident images.

    Raises:
        ItemError: A site is malformed, or there are too many atoms for the limit or for the cell.
    """
    sites = _read_sites(block, _MAX_IMAGE_COUNT // len(operations))
    numbers, fractional, occupancies, groups = map(np.array, zip(*sites, strict=True))
    images = np.einsum("oxy,sy->sox", operations[:, :3, :3], fractional) + operations[:, :3, 3]
    site_indices, operation_indices = np.indices(images.shape[:2]).reshape(2, -1)
    positions = images.reshape(-1, 3) % 1 @ cell_angstrom
    atoms = CellAtoms(
        numbers[site_indices],
        positions,
        occupancies[site_indices],
        groups[site_indices],
        site_indices,
        operation_indices,
    )
    validate_sparsity(positions, _MAX_IMAGES_PER_VOXEL)
    atoms = _merge_coincident_atoms(atoms, cell_angstrom)
    atom_count = float(atoms.occupancies.sum())
    if atom_count > _MAX_ATOM_COUNT or len(atoms) > 3 * _MAX_ATOM_COUNT:
        raise ItemError("unsupported", f"the cell has {len(atoms):,} atoms, and the limit is {_MAX_ATOM_COUNT:,}")
    if (volume := np.linalg.det(cell_angstrom)) < _MIN_ATOM_VOLUME_ANGSTROM3 * max(atom_count, len(atoms) / 4):
        raise ItemError("input", f"the cell of {volume:.0f} Å³ is too small for its {len(atoms):,} atoms")
    return atoms


def _read_sites(block: CifBlock, max_count: int) -> list[tuple[int, list[float], float, int]]:
    """Return the atomic number, the fractional coordinates, the occupancy and the disorder group of each site."""
    row_count = len(block.values.get("_atom_site_fract_x", ()))
    if row_count > max_count:
        raise ItemError(
            "unsupported", f"{row_count:,} sites are listed; the limit in this space group is {max_count:,}"
        )
    columns = [block.values.get(f"_atom_site_{name}", [""] * row_count) for name in _COLUMNS]
    if any(len(column) != row_count for column in columns):
        raise ItemError("input", "the _atom_site columns differ in length: is there a second loop of atoms?")
    sites = []
    group_numbers: dict[str, int] = {}
    for *coordinates, label, symbol, occupancy_text, group_text, flag in zip(*columns, strict=True):
        # The CSD marks the minor sites of a disordered group with a trailing "?". Q is a residual density peak.
        if not any(coordinates) or label.endswith("?") or flag.lower() == "dum" or symbol == "Q":
            continue
        description = f"site {label[:20]!r}"
        fractional = [parse_cif_number(text, f"a coordinate of {description}") for text in coordinates]
        if re.fullmatch(r"-?[0-9]{0,6}", group_text) and group_text != "-":
            group = int(group_text or 0)
        else:
            group = group_numbers.setdefault(group_text, len(group_numbers) + 1)
        if occupancy := _parse_occupancy(occupancy_text, group, description):
            sites.append((parse_element(symbol, label), fractional, occupancy, group))
    if not sites:
        raise ItemError("input", "no atom has fractional coordinates (_atom_site_fract_x)")
    return sites


def _parse_occupancy(text: str, disorder_group: int, description: str) -> float:
    if not text:  # Without occupancies, the first group of a disordered region is the major one.
        return 0.5 if disorder_group == -1 else float(disorder_group in (0, 1))
    occupancy = parse_cif_number(text, f"the occupancy of {description}")
    if 10 < occupancy <= 11:  # SHELX adds 10 to a fixed parameter, and some converters keep it.
        occupancy -= 10
    if not 0 <= occupancy <= _MAX_OCCUPANCY:
        raise ItemError("input", f"the occupancy of {description} must be between 0 and 1; got {occupancy:g}")
    return 1.0 if occupancy >= _MIN_FULL_OCCUPANCY else occupancy


def _merge_coincident_atoms(atoms: CellAtoms, cell_angstrom: Array) -> CellAtoms:
    """Merge the images of a special position, and those of a symmetric molecule that the file lists whole."""
    first, second, _, distances = find_close_points(atoms.positions_angstrom, cell_angstrom, _SPECIAL_POSITION_ANGSTROM)
    groups, is_coincident = atoms.disorder_groups, distances < _COINCIDENCE_ANGSTROM
    is_same_site = atoms.site_indices[first] == atoms.site_indices[second]
    is_same_element = atoms.atomic_numbers[first] == atoms.atomic_numbers[second]
    is_full = ~atoms.is_partial[first] & ~atoms.is_partial[second]
    is_same_group = (groups[first] == groups[second]) & (groups[first] > 0)
    is_duplicate = is_same_site & (is_full | (is_coincident & (groups[first] >= 0)))
    is_duplicate |= is_same_element & is_coincident & (is_full | is_same_group)
    return atoms.select(np.setdiff1d(np.arange(len(atoms)), second[is_duplicate & (first < second)]))
