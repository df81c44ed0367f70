"""GFN2 and D4 parameters, expanded to the atoms and shells of one molecule.

`scripts/export_gfn2_parameters.py` writes `parameters.json`; `../licenses/README.md` credits its sources.
"""

import json
from functools import cache
from importlib.resources import files

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.basis import get_gaussian_shells, get_slater_exponents

_SHELL_KEYS = ("levels_ev", "reference_occupations", "distance_polynomials", "level_shifts_ev", "hardness_scales")
_REFERENCE_KEYS = ("d4_coordination_numbers", "d4_charges", "d4_gaussian_counts", "d4_polarizabilities")
_MAX_REFERENCE_COUNT = 7


class MoleculeParameters:
    """The parameters of the atoms `atomic_numbers`.

    Attributes:
        atoms: Each atomic parameter by name, with the atoms on the first axis. D4 references are padded with zeros.
        shells: Each shell parameter by name, with shape (shells,).
        shell_atom_indices: The atom of each shell.
        shell_momenta: The angular momentum of each shell.
        shell_offsets: The first orbital of each shell.
        atom_offsets: The first orbital of each atom.
        orbital_shell_indices: The shell of each orbital.
    """

    def __init__(self, atomic_numbers: IntArray) -> None:
        self.atomic_numbers = atomic_numbers
        elements, element_indices = np.unique(atomic_numbers, return_inverse=True)
        atom_tables, shell_tables = zip(*map(_load_element, elements.tolist()), strict=True)
        self.atoms = {key: np.array([table[key] for table in atom_tables])[element_indices] for key in atom_tables[0]}
        self.shells = {
            key: np.concatenate([shell_tables[index][key] for index in element_indices]) for key in shell_tables[0]
        }
        self.shell_momenta = self.shells["momentum"]
        shell_counts = np.array([len(table["momentum"]) for table in shell_tables])[element_indices]
        self.shell_atom_indices = np.repeat(np.arange(len(atomic_numbers)), shell_counts)
        sizes = 2 * self.shell_momenta + 1
        self.shell_offsets = np.cumsum(sizes) - sizes
        self.atom_offsets = self.shell_offsets[np.cumsum(shell_counts) - shell_counts]
        self.orbital_shell_indices = np.repeat(np.arange(len(sizes)), sizes)

    def sum_shells_by_atom(self, values: Array) -> Array:
        """Sum `values` (shells,) over the shells of each atom."""
        return np.bincount(self.shell_atom_indices, values)

    def sum_shell_pairs_by_atom(self, values: Array) -> Array:
        """Sum `values` (shells, shells) over the shells of each pair of atoms."""
        return sum_blocks(values, np.flatnonzero(np.diff(self.shell_atom_indices, prepend=-1)))

    def expand_atom_pairs(self, values: Array) -> Array:
        """Repeat `values` (atoms, atoms) for each pair of shells."""
        return values[self.shell_atom_indices][:, self.shell_atom_indices]

    def expand_shell_pairs(self, values: Array) -> Array:
        """Repeat `values` (shells, shells) for each pair of orbitals."""
        return values[self.orbital_shell_indices].take(self.orbital_shell_indices, axis=1)


def sum_blocks(matrix: Array, offsets: IntArray) -> Array:
    """Sum the blocks of the square `matrix` whose rows and columns start at `offsets`."""
    return np.add.reduceat(np.add.reduceat(matrix, offsets, axis=1), offsets)


@cache
def _load_elements() -> dict[str, dict]:
    return json.loads(files(__package__).joinpath("parameters.json").read_bytes())


@cache
def _load_element(atomic_number: int) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the atomic parameters and the shell parameters of an element."""
    atom = {key: np.array(value, dtype=float) for key, value in _load_elements()[str(atomic_number)].items()}
    for key in _REFERENCE_KEYS:
        atom[key] = np.pad(atom[key], [(0, _MAX_REFERENCE_COUNT - len(atom[key])), (0, 0)][: atom[key].ndim])
    shells = {key: atom.pop(key) for key in _SHELL_KEYS}
    shells["momentum"] = np.array([momentum for momentum, _, _ in get_gaussian_shells(atomic_number)])
    shells["slater_exponent"] = np.array(get_slater_exponents(atomic_number))
    return atom, shells
