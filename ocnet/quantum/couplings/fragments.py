"""Fragments that are selected by atom index, and their effective Hamiltonian when bonds connect them."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.connectivity import find_bonds, get_covalent_radii_angstrom
from ocnet.chem.geometry import Geometry
from ocnet.errors import InputError, ItemError
from ocnet.quantum.couplings.dimer import MAX_BOND_SCALE, find_connected_components, validate_dimer_frame
from ocnet.quantum.couplings.projection import FrontierOrbitals
from ocnet.quantum.engines.gfn2 import MAX_ATOM_COUNT, Orbitals

_MIN_SINGLE_BOND_SCALE = 0.905  # times the sum of covalent radii: 1.38 Å for C–C
_MAX_RIGID_RING_SIZE = 8
_HYDROGEN_RADIUS_ANGSTROM = 0.33
_MIN_RETAINED_WEIGHT = 0.4


@dataclass(frozen=True)
class FragmentSelection:
    """The zero-based atom indices of two fragments. Without `second`, it is every atom that is not in `first`."""

    first: frozenset[int]
    second: frozenset[int] | None

    @classmethod
    def from_text(cls, first_atoms: str, second_atoms: str | None) -> Self:
        """Parse the one-based lists `first_atoms` and `second_atoms`, such as "1-12,25".

        Raises:
            InputError: A list is malformed, or the two have an atom in common.
        """
        first = _parse_atom_list("first_atoms", first_atoms)
        second = None if second_atoms is None else _parse_atom_list("second_atoms", second_atoms)
        if second and (common := first & second):
            raise InputError(f"`first_atoms` and `second_atoms` must be disjoint; both contain atom {min(common) + 1}.")
        return cls(first, second)

    def split_frame(self, frame: Geometry) -> tuple[Geometry, Geometry, Geometry | None]:
        """Return the two fragments of `frame`, capped with hydrogen, and the molecules that they are parts of.

        The last item is None if no bond is cut. Molecules that contain no selected atom are ignored.

        Raises:
            ItemError: An index is out of range, a fragment is empty or disconnected, or a cut bond is multiple or
                in a small ring.
        """
        validate_dimer_frame(frame)
        if (last_index := max(self.first | (self.second or set()))) >= len(frame):
            raise ItemError("input", f"atom {last_index + 1} is selected, but the frame has {len(frame)} atoms")
        in_first = np.isin(range(len(frame)), list(self.first))
        in_second = ~in_first if self.second is None else np.isin(range(len(frame)), list(self.second))
        bonded = find_bonds(frame, scale=MAX_BOND_SCALE)
        first, second = (_cap_fragment(frame, bonded, is_selected) for is_selected in (in_first, in_second))
        if len(first) + len(second) == (in_first | in_second).sum():
            return first, second, None
        components = find_connected_components(bonded)
        in_parent = np.isin(components, components[in_first | in_second])
        return first, second, Geometry(frame.atomic_numbers[in_parent], frame.positions_angstrom[in_parent])


def build_effective_hamiltonian(
    parent: Orbitals, projections: Array, first: FrontierOrbitals, second: FrontierOrbitals
) -> Array:
    """Return the Hamiltonian in eV over orthogonal orbitals that resemble those of two fragments.

    The orbitals of the whole molecule with the most fragment character are rotated onto the fragments' (des Cloizeaux's
    block diagonalization). The result includes coupling through the bridge, and in a symmetric molecule the coupling is
    half the splitting. Rows and columns of orbitals outside the near-degenerate sets are NaN if they are not retained.

    Args:
        parent: The orbitals of the whole molecule.
        projections: ⟨parent orbital|fragment orbital⟩, for the orbitals of `first`, then of `second`.
        first: The frontier orbitals of the first fragment.
        second: The frontier orbitals of the second fragment.

    Raises:
        ItemError: A fragment's HOMO or LUMO is spread over too many orbitals of the molecule.
    """
    hamiltonian_ev = np.full((projections.shape[1],) * 2, np.nan)
    bands, weights = np.append(first.bands, second.bands), np.hstack([first.weights, second.weights])
    for band, rows in enumerate((slice(parent.occupied_count), slice(parent.occupied_count, None))):
        # The second pass makes the frontier block independent of whether the next orbitals are included.
        for indices in np.flatnonzero(bands == band), np.flatnonzero(weights[band]):
            block_ev, retained_weight = _rotate_onto_fragments(parent.energies_ev[rows], projections[rows], indices)
            if retained_weight >= _MIN_RETAINED_WEIGHT:
                hamiltonian_ev[np.ix_(indices, indices)] = block_ev
        if retained_weight < _MIN_RETAINED_WEIGHT:
            raise ItemError(
                "unsupported",
                f"only {retained_weight:.0%} of a fragment's {('HOMO', 'LUMO')[band]} is retained in the whole "
                "molecule, so its coupling is undefined; select larger fragments",
            )
    return hamiltonian_ev


def _rotate_onto_fragments(energies_ev: Array, projections: Array, indices: IntArray) -> tuple[Array, float]:
    """Return the effective Hamiltonian of the fragment orbitals `indices`, and the smallest weight that it retains."""
    projections = projections[:, indices]
    selected = np.argsort(np.sum(projections**2, axis=1))[-len(indices) :]
    left, singular_values, right = np.linalg.svd(projections[selected], full_matrices=False)
    rotation = left @ right
    return rotation.T * energies_ev[selected] @ rotation, float(singular_values[-1] ** 2)


def _parse_atom_list(name: str, text: str) -> frozenset[int]:
    indices: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,6})(?:\s*-\s*([0-9]{1,6}))?\s*", part)
        if not match or not 1 <= (start := int(match[1])) <= (end := int(match[2] or start)) <= 2 * MAX_ATOM_COUNT:
            raise InputError(
                f"`{name}` must list atoms between 1 and {2 * MAX_ATOM_COUNT}, such as '1-12,25'; got {text!r}."
            )
        indices.update(range(start - 1, end))
    return frozenset(indices)


def _cap_fragment(frame: Geometry, bonded: BoolArray, is_selected: BoolArray) -> Geometry:
    """Return the selected atoms, followed by one hydrogen along each cut bond."""
    if not is_selected.any() or find_connected_components(bonded[np.ix_(is_selected, is_selected)]).any():
        raise ItemError("input", "each fragment must be one connected group of atoms, including its hydrogens")
    inside, outside = np.nonzero(bonded & np.outer(is_selected, ~is_selected))
    positions, radii = frame.positions_angstrom, get_covalent_radii_angstrom(frame.atomic_numbers)
    offsets = positions[outside] - positions[inside]
    lengths = np.linalg.norm(offsets, axis=1)
    for atom, neighbor, length in zip(inside.tolist(), outside.tolist(), lengths, strict=True):
        is_multiple = length < _MIN_SINGLE_BOND_SCALE * (radii[atom] + radii[neighbor])
        if frame.atomic_numbers[neighbor] > 1 and (is_multiple or _is_in_small_ring(bonded, atom, neighbor)):
            raise ItemError(
                "input",
                f"the fragments cut the bond between atoms {atom + 1} and {neighbor + 1}, which is not a single bond "
                f"outside rings of up to {_MAX_RIGID_RING_SIZE} atoms",
            )
    caps = positions[inside] + offsets * ((radii[inside] + _HYDROGEN_RADIUS_ANGSTROM) / lengths)[:, None]
    return Geometry(
        np.append(frame.atomic_numbers[is_selected], np.ones_like(inside)), np.vstack([positions[is_selected], caps])
    )


def _is_in_small_ring(bonded: BoolArray, atom: int, neighbor: int) -> bool:
    reached = bonded[atom].copy()
    reached[neighbor] = False
    for _ in range(_MAX_RIGID_RING_SIZE - 2):
        reached |= bonded[reached].any(axis=0)
        reached[atom] = False
    return bool(reached[neighbor])
