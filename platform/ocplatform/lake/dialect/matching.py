"""Substructure matching directly on RDKit's canonical SMILES, in which aromaticity is explicit.

Parsing a molecule with RDKit is far slower than matching it, so this decides the common cases without RDKit. The result
is `UNKNOWN` for syntax that is not handled here, and if it depends on a property that the atom types leave out.
"""

import numba
import numpy as np
from numpy.typing import NDArray
from rdkit import Chem

NO_MATCH, MATCH, UNKNOWN = 0, 1, 2
SINGLE, DOUBLE, TRIPLE, AROMATIC, DATIVE = range(5)
BOND_TYPE_COUNT = 5
MAX_CHARGE = 2
# An atom's type is its flat index in this shape: atomic number, aromaticity, charge + MAX_CHARGE, hydrogen count.
ATOM_TYPE_SHAPE = (119, 2, 2 * MAX_CHARGE + 1, 5)

_MAX_ATOM_COUNT, _MAX_DEGREE, _MAX_SEARCH_STEP_COUNT = 1024, 8, 100_000
_NO_BOND, _DIRECTIONAL, _DATIVE_FORWARD, _DATIVE_BACKWARD = -1, 5, 6, 7
_ELEMENTS = np.zeros((256, 256), np.int64)  # The atomic number, by the upper-case first letter and the second or 0.
for _number in range(2, 119):  # A hydrogen atom changes its neighbor's hydrogen count, so it is left to RDKit.
    _symbol = Chem.GetPeriodicTable().GetElementSymbol(_number).encode() + b"\0"
    _ELEMENTS[_symbol[0], _symbol[1]] = _number
_VALENCES = np.zeros(119, np.int64)
_VALENCES[[5, 6, 7, 8, 9, 15, 16, 17, 35, 53]] = 3, 4, 3, 2, 1, 3, 2, 1, 1, 1
_BOND_SYMBOLS = np.full(256, _NO_BOND)
_BOND_SYMBOLS[list(b"-=#:/\\><")] = (
    SINGLE,
    DOUBLE,
    TRIPLE,
    AROMATIC,
    _DIRECTIONAL,
    _DIRECTIONAL,
    _DATIVE_FORWARD,
    _DATIVE_BACKWARD,
)
_ELEMENT, _IS_AROMATIC, _CHARGE, _HYDROGEN_COUNT, _BOND_ORDER_SUM, _DEGREE, _TYPE = range(7)


@numba.njit(cache=True, nogil=True)
def match_smiles(
    text: NDArray, offsets: NDArray, parents: NDArray, bonded: NDArray, atom_tables: NDArray, bond_tables: NDArray
) -> NDArray:
    """Return `MATCH`, `NO_MATCH` or `UNKNOWN` for each SMILES in the bytes `text`, which are split at `offsets`.

    `parents`, `bonded`, `atom_tables` and `bond_tables` are the fields of a `CompiledPattern`.
    """
    results = np.full(len(offsets) - 1, UNKNOWN, np.int8)
    atoms, edges = np.zeros((_MAX_ATOM_COUNT, 7), np.int64), np.zeros((_MAX_ATOM_COUNT, _MAX_DEGREE, 2), np.int64)
    branches, rings = np.zeros(_MAX_ATOM_COUNT, np.int64), np.zeros((100, 2), np.int64)
    state = np.zeros((2, len(parents) + 1), np.int64)
    for row in range(len(results)):
        atom_count = _parse_smiles(text[offsets[row] : offsets[row + 1]], atoms, edges, branches, rings)
        if atom_count < 0:
            continue
        results[row] = _search_match(atom_count, atoms, edges, parents, bonded, atom_tables[0], bond_tables[0], state)
        if results[row] == MATCH:
            certain = _search_match(atom_count, atoms, edges, parents, bonded, atom_tables[1], bond_tables[1], state)
            results[row] = MATCH if certain == MATCH else UNKNOWN
    return results


@numba.njit(cache=True)
def _parse_smiles(text: NDArray, atoms: NDArray, edges: NDArray, branches: NDArray, rings: NDArray) -> int:
    """Fill `atoms` and `edges` (neighbor and bond type), and return the atom count, or -1 for unhandled syntax."""
    if len(text) > _MAX_ATOM_COUNT:
        return -1
    rings[:, 0] = -1
    atom_count, previous, depth, bond, index = 0, -1, 0, _NO_BOND, 0
    while index < len(text):
        character = text[index]
        index += 1
        if _BOND_SYMBOLS[character] != _NO_BOND:
            bond = bond if bond == _DATIVE_BACKWARD else _BOND_SYMBOLS[character]
        elif character == ord("("):
            branches[depth] = previous
            depth += 1
        elif character == ord(")") and depth:
            depth -= 1
            previous = branches[depth]
        elif character == ord("."):
            previous = -1
        elif _is_digit(text, index - 1) or (
            character == ord("%") and _is_digit(text, index) and _is_digit(text, index + 1)
        ):
            number = character - ord("0")
            if character == ord("%"):
                number = 10 * (text[index] - ord("0")) + text[index + 1] - ord("0")
                index += 2
            if rings[number, 0] < 0:
                rings[number, 0], rings[number, 1] = previous, bond
            else:
                first, second = (previous, rings[number, 0]) if bond != _NO_BOND else (rings[number, 0], previous)
                if not _add_bond(first, second, bond if bond != _NO_BOND else rings[number, 1], atoms, edges):
                    return -1
                rings[number, 0] = -1
            bond = _NO_BOND
        else:
            index = _parse_atom(text, index - 1, atoms[atom_count])
            if index < 0 or (previous >= 0 and not _add_bond(previous, atom_count, bond, atoms, edges)):
                return -1
            previous, bond = atom_count, _NO_BOND
            atom_count += 1
    for atom in atoms[:atom_count]:
        if atom[_HYDROGEN_COUNT] < 0:
            atom[_HYDROGEN_COUNT] = max(0, _VALENCES[atom[_ELEMENT]] - atom[_BOND_ORDER_SUM] - atom[_IS_AROMATIC])
        atom_type = (atom[_ELEMENT] * ATOM_TYPE_SHAPE[1] + atom[_IS_AROMATIC]) * ATOM_TYPE_SHAPE[2]
        atom[_TYPE] = (atom_type + atom[_CHARGE] + MAX_CHARGE) * ATOM_TYPE_SHAPE[3] + atom[_HYDROGEN_COUNT]
    return atom_count


@numba.njit(cache=True)
def _is_digit(text: NDArray, index: int) -> bool:
    return index < len(text) and ord("0") <= text[index] <= ord("9")


@numba.njit(cache=True)
def _parse_atom(text: NDArray, index: int, atom: NDArray) -> int:
    """Fill `atom` from `text` at `index`, and return the next index, or -1. Implicit hydrogens are left as -1."""
    atom[:] = 0
    is_bracketed = text[index] == ord("[")
    index += is_bracketed
    while is_bracketed and _is_digit(text, index):
        index += 1
    if index >= len(text):
        return -1
    atom[_IS_AROMATIC] = text[index] >= ord("a")
    first, second = text[index] - 32 * atom[_IS_AROMATIC], text[index + 1] if index + 1 < len(text) else 0
    is_halogen = (first == ord("C") and second == ord("l")) or (first == ord("B") and second == ord("r"))
    has_two_letters = is_halogen or (is_bracketed and second >= ord("a"))
    atom[_ELEMENT] = _ELEMENTS[first, second if has_two_letters else 0]
    index += 1 + has_two_letters
    if not is_bracketed:
        atom[_HYDROGEN_COUNT] = -1
        return index if _VALENCES[atom[_ELEMENT]] else -1
    while index < len(text) and text[index] != ord("]"):
        character, count = text[index], 0
        index += 1
        while _is_digit(text, index):
            count = 10 * count + text[index] - ord("0")
            index += 1
        if character == ord("H"):
            atom[_HYDROGEN_COUNT] = count or 1
        elif character == ord("+") or character == ord("-"):
            atom[_CHARGE] += (count or 1) * (1 if character == ord("+") else -1)
        elif character != ord("@") and character != ord(":"):
            return -1
    is_in_range = abs(atom[_CHARGE]) <= MAX_CHARGE and 0 <= atom[_HYDROGEN_COUNT] < ATOM_TYPE_SHAPE[3]
    return index + 1 if atom[_ELEMENT] and is_in_range else -1


@numba.njit(cache=True)
def _add_bond(first: int, second: int, bond: int, atoms: NDArray, edges: NDArray) -> bool:
    if min(first, second) < 0 or max(atoms[first, _DEGREE], atoms[second, _DEGREE]) >= _MAX_DEGREE - 1:
        return False
    is_between_aromatic_atoms = atoms[first, _IS_AROMATIC] and atoms[second, _IS_AROMATIC]
    if bond == _DIRECTIONAL and is_between_aromatic_atoms:
        return False  # It can be single or aromatic.
    if bond == _DATIVE_FORWARD or bond == _DATIVE_BACKWARD:  # noqa: SIM109 (Numba)
        atoms[second if bond == _DATIVE_FORWARD else first, _BOND_ORDER_SUM] += 1
        bond = DATIVE
    elif bond == _NO_BOND or bond == _DIRECTIONAL:  # noqa: SIM109
        bond = AROMATIC if is_between_aromatic_atoms else SINGLE
    for atom, neighbor in ((first, second), (second, first)):
        edges[atom, atoms[atom, _DEGREE], 0], edges[atom, atoms[atom, _DEGREE], 1] = neighbor, bond
        atoms[atom, _DEGREE] += 1
        atoms[atom, _BOND_ORDER_SUM] += (1, 2, 3, 1, 0)[bond]
    return True


@numba.njit(cache=True)
def _search_match(
    atom_count: int,
    atoms: NDArray,
    edges: NDArray,
    parents: NDArray,
    bonded: NDArray,
    atom_table: NDArray,
    bond_table: NDArray,
    state: NDArray,
) -> int:
    """Map the pattern's atoms in order by backtracking. The candidates for one are the neighbors of its parent."""
    mapped, cursors = state[0], state[1]
    level = cursors[0] = 0
    for _ in range(_MAX_SEARCH_STEP_COUNT):
        if level == len(parents):
            return MATCH
        if level < 0:
            return NO_MATCH
        cursor, parent = cursors[level], parents[level]
        if cursor == (atom_count if parent < 0 else atoms[mapped[parent], _DEGREE]):
            level -= 1
            continue
        cursors[level] += 1
        candidate = cursor if parent < 0 else edges[mapped[parent], cursor, 0]
        is_valid, earlier = atom_table[level, atoms[candidate, _TYPE]], 0
        while is_valid and earlier < level:
            is_valid = mapped[earlier] != candidate
            if is_valid and bonded[level, earlier]:
                is_valid = False
                for edge in range(atoms[candidate, _DEGREE]):
                    if edges[candidate, edge, 0] == mapped[earlier]:
                        is_valid = bond_table[level, earlier, edges[candidate, edge, 1]]
            earlier += 1
        if is_valid:
            mapped[level] = candidate
            level += 1
            cursors[level] = 0
    return UNKNOWN
