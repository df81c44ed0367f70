"""Cores and bridges for ring fusion: a SMILES template with a slot after every atom, and the perimeter's geometry."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from rdkit import Chem

from ocnet.chem.generation.building_blocks import WeightedSampler, parse_building_blocks
from ocnet.chem.generation.templates import SmilesTemplate, is_atom, needs_standardization, tokenize_smiles

# The exterior angle (turn) of the perimeter at an atom is 180° minus its ring angles, with these exceptions:
GROUP_TURN_DEG = -45  # at an atom that bears a group, which blocks the adjacent space
SMALL_GROUP_TURN_DEG = 15  # at one that bears only an oxygen or a halogen
_BORON_OR_NITROGEN_TURN_DEG = -25  # at B or N between two rings, where a cove can twist open
_RING_SIZE_BY_ROLE = {"core": 0, "closes 5": 5, "closes 6": 6}


class PerimeterAtom(NamedTuple):
    """An atom on the perimeter of a ring system. Angles are in degrees."""

    slot: int  # its slot in the template if it has a replaceable hydrogen, otherwise -1
    double_bond_slot: int  # the slot of the atom that shares its double bond
    angle: int  # the sum of its ring angles
    turn: int
    acene_length: int  # the number of linearly fused rings that end at this atom


@dataclass(frozen=True, eq=False)
class RingPiece:
    """A core or a bridge: one row of the ring list."""

    template: SmilesTemplate  # with a slot after each atom
    slot_count: int
    heavy_atom_count: int
    perimeter: list[PerimeterAtom]
    ends: tuple[int, ...]  # the slots where a bridge is attached
    span: int  # the number of existing perimeter atoms in the new ring
    angle: int  # of the new ring
    curvature: int  # at its own inner atoms


def parse_rings(text: str) -> tuple[WeightedSampler[RingPiece], WeightedSampler[RingPiece]]:
    """Return the samplers of cores and of bridges from the CSV `text`. Raises InputError for an invalid row."""
    samplers = parse_building_blocks("rings", text, tuple(_RING_SIZE_BY_ROLE), _build_piece)
    return samplers["core"], samplers["closes 5"] + samplers["closes 6"]


def _build_piece(structure: Chem.Mol, role: str) -> RingPiece:
    size, is_ambiguous = _RING_SIZE_BY_ROLE[role], needs_standardization(Chem.MolToSmiles(structure))
    dummies = [atom.GetIdx() for atom in structure.GetAtoms() if atom.GetAtomicNum() == 0]
    if len(dummies) != (2 if size else 0) or Chem.GetFormalCharge(structure) or len(dummies) == structure.GetNumAtoms():
        raise ValueError("a core has no * and a bridge has two, and both are neutral")
    Chem.RemoveStereochemistry(structure)
    Chem.Kekulize(structure, clearAromaticFlags=True)
    template, slots = _build_template(structure, dummies, is_ambiguous)
    closed = Chem.RWMol(structure)
    if dummies:
        closed.AddBond(*dummies, Chem.BondType.SINGLE)
    rings = [list(ring) for ring in Chem.GetSymmSSSR(closed)]
    rings.sort(key=lambda ring: not set(dummies) <= set(ring))
    system, perimeter = _find_perimeter(rings, dummies)
    angles: Counter[int] = Counter()
    for ring in system:
        angles.update(dict.fromkeys(ring, 180 - 360 // (size if dummies and dummies[0] in ring else len(ring))))
    span = size - len(rings[0]) + 2 if dummies else 0
    if dummies and not 2 <= span <= 4:
        raise ValueError(
            f"a bridge that closes a ring of {size} needs {size - 4} to {size - 2} atoms between its two *"
        )
    perimeter_atoms = [
        _build_perimeter_atom(structure.GetAtomWithIdx(i), angles[i], perimeter, slots, len(system) > 1)
        for i in perimeter
        if i not in dummies
    ]
    ends = (slots[perimeter[1]], slots[perimeter[-2]]) if dummies else ()
    heavy_atom_count = sum(atom.GetAtomicNum() > 1 for atom in structure.GetAtoms())
    curvature = sum(360 - angle for atom, angle in angles.items() if atom not in perimeter)
    return RingPiece(
        template, len(slots), heavy_atom_count, perimeter_atoms, ends, span, 180 - 360 // (size or 6), curvature
    )


def _build_template(
    structure: Chem.Mol, dummies: list[int], is_ambiguous: bool
) -> tuple[SmilesTemplate, dict[int, int]]:
    """Return the template without `dummies`, with a slot after each atom and its ring labels, and each atom's slot."""
    stripped = Chem.RWMol(structure)
    for dummy in dummies:
        end = stripped.GetAtomWithIdx(dummy).GetNeighbors()[0]
        if end.GetAtomicNum() != 6:  # Otherwise RDKit replaces the dummy atom by a hydrogen.
            end.SetNumExplicitHs(end.GetTotalNumHs())
            end.SetNoImplicit(True)
    for dummy in reversed(dummies):
        stripped.RemoveAtom(dummy)
    stripped.UpdatePropertyCache()
    tokens, label_count = tokenize_smiles(Chem.MolToSmiles(stripped, kekuleSmiles=True))
    retained = [index for index in range(structure.GetNumAtoms()) if index not in dummies]
    slots = {
        retained[index]: slot
        for slot, index in enumerate(stripped.GetPropsAsDict(True, True)["_smilesAtomOutputOrder"])
    }
    ends: list[int] = []
    for index, token in enumerate(tokens):
        if is_atom(token):
            ends.append(index)
        elif token[0] == "{":
            ends[-1] = index
    for slot, index in enumerate(ends):
        tokens[index] += f"{{{label_count + slot}}}"
    return SmilesTemplate("".join(tokens), label_count, is_ambiguous), slots


def _find_perimeter(rings: list[list[int]], dummies: list[int]) -> tuple[list[list[int]], list[int]]:
    """Return the rings of the largest fused system, and its perimeter in order: for a bridge, between `dummies`."""
    systems = []
    for seed in rings[: 1 if dummies else None]:
        system = [seed]
        for ring in system:
            system += [
                candidate for candidate in rings if candidate not in system and len(set(ring) & set(candidate)) > 1
            ]
        systems.append(system)
    system = max(systems, key=len, default=[])
    bonds = Counter(frozenset(pair) for ring in system for pair in zip(ring, ring[1:] + ring[:1], strict=True))
    perimeter_bonds = [bond for bond, ring_count in bonds.items() if ring_count == 1 and bond != frozenset(dummies)]
    if not perimeter_bonds:
        raise ValueError("a core needs a ring system with a perimeter")
    perimeter = [dummies[0] if dummies else min(perimeter_bonds[0])]
    while next_atoms := [
        atom for bond in perimeter_bonds if perimeter[-1] in bond for atom in bond if atom not in perimeter
    ]:
        perimeter.append(next_atoms[0])
    if len(perimeter) != len(perimeter_bonds) + bool(dummies):
        raise ValueError("the ring system must have one simple perimeter")
    return system, perimeter


def _build_perimeter_atom(
    atom: Chem.Atom, angle: int, perimeter: list[int], slots: dict[int, int], is_polycyclic: bool
) -> PerimeterAtom:
    turn = 180 - angle
    substituents = [candidate for candidate in atom.GetNeighbors() if candidate.GetIdx() not in perimeter]
    if angle > 180:
        turn = _BORON_OR_NITROGEN_TURN_DEG if atom.GetAtomicNum() in (5, 7) else turn
    elif substituents:
        is_small = len(substituents) == 1 and substituents[0].GetDegree() == 1 and substituents[0].GetAtomicNum() != 6
        turn = SMALL_GROUP_TURN_DEG if is_small else GROUP_TURN_DEG
    double_bond_partners = [
        b.GetOtherAtomIdx(atom.GetIdx()) for b in atom.GetBonds() if b.GetBondType() == Chem.BondType.DOUBLE
    ]
    is_open = (
        atom.GetAtomicNum() == 6
        and not atom.GetNoImplicit()
        and atom.GetTotalNumHs() == 1
        and bool(double_bond_partners)
    )
    return PerimeterAtom(
        slots[atom.GetIdx()] if is_open else -1,
        slots[double_bond_partners[0]] if double_bond_partners else -1,
        angle,
        turn,
        int(is_polycyclic),
    )
