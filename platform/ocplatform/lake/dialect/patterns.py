"""SMARTS patterns for `has_substructure`: rings in Kekulé form made aromatic, and lookup tables for `matching`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem, rdBase

from ocnet.errors import InputError
from ocplatform.lake.dialect.matching import AROMATIC, ATOM_TYPE_SHAPE, BOND_TYPE_COUNT, MAX_CHARGE, SINGLE

_ELEMENTS, _AROMATIC_FLAGS, _CHARGES, _HYDROGEN_COUNTS = np.indices(ATOM_TYPE_SHAPE).reshape(4, -1)
# For each primitive that RDKit's `DescribeQuery` names, its value for each atom type or bond type.
_ATOM_PRIMITIVES = {
    "AtomType": _ELEMENTS + 1000 * _AROMATIC_FLAGS,
    "AtomAtomicNum": _ELEMENTS,
    "AtomIsAromatic": _AROMATIC_FLAGS,
    "AtomIsAliphatic": 1 - _AROMATIC_FLAGS,
    "AtomFormalCharge": _CHARGES - MAX_CHARGE,
    "AtomHCount": _HYDROGEN_COUNTS,
}
_BOND_PRIMITIVES = {
    "BondOrder": np.array(
        [int(Chem.BondType.names[name]) for name in ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC", "DATIVE")]
    ),
    "SingleOrAromaticBond": np.isin(np.arange(BOND_TYPE_COUNT), (SINGLE, AROMATIC)),
}
_ALIPHATIC_SYMBOL = re.compile(r"(?<![A-Za-z@])(Se|Te|[BCNOPS])(?![a-z])")


@dataclass(frozen=True, eq=False)
class CompiledPattern:
    """A SMARTS pattern, with its atoms in search order.

    Attributes:
        query: The pattern for RDKit.
        parents: (atoms,) An earlier neighbor of each atom, or -1.
        bonded: (atoms, atoms) Whether two atoms are bonded.
        atom_tables: (2, atoms, atom types) Whether a type can match, and whether it certainly does.
        bond_tables: (2, atoms, atoms, bond types) The same for bonds.
    """

    query: Chem.Mol
    parents: NDArray
    bonded: NDArray
    atom_tables: NDArray
    bond_tables: NDArray

    @classmethod
    def from_query(cls, query: Chem.Mol) -> Self:
        """Compile `query`, a pattern from `Chem.MolFromSmarts`."""
        adjacency = Chem.GetAdjacencyMatrix(query).astype(bool)
        # Heteroatoms are rare, so starting from one rejects most molecules at once.
        remaining = sorted(
            range(query.GetNumAtoms()), key=lambda index: query.GetAtomWithIdx(index).GetAtomicNum() in (0, 6)
        )
        order: list[int] = []
        while remaining:
            order.append(next((index for index in remaining if adjacency[index, order].any()), remaining[0]))
            remaining.remove(order[-1])
        bonded = adjacency[np.ix_(order, order)]
        parents = np.array([np.argmax(row[:level]) if row[:level].any() else -1 for level, row in enumerate(bonded)])
        atom_tables = np.stack(
            [_evaluate_query(query.GetAtomWithIdx(index), _ATOM_PRIMITIVES) for index in order], axis=1
        )
        bond_tables = np.zeros((2, len(order), len(order), BOND_TYPE_COUNT), bool)
        for first, second in np.argwhere(bonded).tolist():
            bond = query.GetBondBetweenAtoms(order[first], order[second])
            bond_tables[:, first, second] = _evaluate_query(bond, _BOND_PRIMITIVES)
        bond_tables[1, ..., -1] = False  # Whether a dative bond matches also depends on its direction.
        return cls(query, parents, np.ascontiguousarray(bonded), np.ascontiguousarray(atom_tables), bond_tables)


@lru_cache(maxsize=256)
def compile_patterns(smarts: str) -> list[CompiledPattern]:
    """Compile `smarts` as written and, if it has aromatic rings in Kekulé form, with those rings aromatic.

    Raises:
        InputError: `smarts` is not a SMARTS pattern.
    """
    with rdBase.BlockLogs():
        query = Chem.MolFromSmarts(smarts)
        if query is None or not query.GetNumAtoms():
            raise InputError(f"{smarts!r} is not a SMARTS pattern")
        return [CompiledPattern.from_query(variant) for variant in (query, _convert_kekule_rings(query)) if variant]


def _convert_kekule_rings(query: Chem.Mol) -> Chem.Mol | None:
    """Return a copy of `query` in which the rings that RDKit perceives as aromatic are so, or None if none changes."""
    skeleton = Chem.RWMol()
    for atom in query.GetAtoms():
        skeleton.GetAtomWithIdx(skeleton.AddAtom(Chem.Atom(atom.GetAtomicNum()))).SetFormalCharge(
            atom.GetFormalCharge()
        )
    for bond in query.GetBonds():
        bond_type = bond.GetBondType() if bond.GetBondType() != Chem.BondType.UNSPECIFIED else Chem.BondType.SINGLE
        skeleton.AddBond(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond_type)
    skeleton.UpdatePropertyCache(strict=False)
    Chem.SetAromaticity(skeleton)
    bonds = [bond for bond in query.GetBonds() if skeleton.GetBondWithIdx(bond.GetIdx()).GetIsAromatic()]
    if not any(bond.GetBondType() == Chem.BondType.DOUBLE for bond in bonds):
        return None
    converted = Chem.RWMol(query)
    for bond in bonds:
        converted.ReplaceBond(bond.GetIdx(), Chem.BondFromSmarts(":"))
        for atom in (bond.GetBeginAtom(), bond.GetEndAtom()):
            smarts = _ALIPHATIC_SYMBOL.sub(lambda match: match[0].lower(), atom.GetSmarts())
            converted.ReplaceAtom(atom.GetIdx(), Chem.AtomFromSmarts(smarts))
    return converted.GetMol()


def _evaluate_query(item: Chem.Atom | Chem.Bond, primitives: Mapping[str, NDArray]) -> NDArray:
    """Return, for each type in `primitives`, whether it can match the query of `item`, and whether it must."""
    shape = 2, len(next(iter(primitives.values())))

    def evaluate_node(lines: Iterator[str]) -> NDArray:
        match next(lines).split():
            case ["AtomAnd" | "BondAnd"]:
                return evaluate_node(lines) & evaluate_node(lines)
            case ["AtomOr" | "BondOr"]:
                return evaluate_node(lines) | evaluate_node(lines)
            case ["AtomNull" | "BondNull"]:
                return np.ones(shape, bool)
            case [name, value, "=" | "!=" as operator, "val"] if name in primitives:
                return np.broadcast_to((primitives[name] == int(value)) == (operator == "="), shape)
        return np.broadcast_to([[True], [False]], shape)

    return evaluate_node(iter(item.DescribeQuery().splitlines()))
