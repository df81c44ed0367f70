"""Linear polymers: the canonical repeat unit, its oligomers, and extrapolation of their properties."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
from rdkit import Chem, rdBase

from ocnet.chem.materials import find_material
from ocnet.chem.molecule import Molecule, from_drawing, parse_smiles, parse_unsanitized_smiles
from ocnet.errors import ItemError
from ocnet.units import PHOTON_EV_NM

_MAX_OLIGOMER_LENGTH, _MAX_OLIGOMER_HEAVY_ATOM_COUNT = 6, 64
_ALKYL_END = Chem.MolFromSmarts("[CX4H3;$(*-[CX4;!H0;!R])]")
# How likely an atom of a capped unit is to be a link, in bonds of backbone length. The first matching pattern applies.
_LINK_BONUSES = [
    (Chem.MolFromSmarts(smarts), bonus)
    for smarts, bonus in (
        ("[cH;r5;$(*:[s,o,se,te])]", 3.0),
        ("[CH2;$(*=[CH]-c)]", 3.0),
        ("[cH;r6;$(*:[c;R2]:[nX2]),$(*:[c;R2]-,:C=O)]", 2.0),  # as in benzothiadiazole and quinoxaline
        ("[cH]", 0.0),
    )
]
_BRIDGING_ATOM = Chem.MolFromSmarts("[R;X4,#7X3,#8,#16,#34]")
_VINYLENE_LINK = Chem.MolFromSmarts("[#0]-[CH]=[CH]-c")
_METHYL_CAP = Chem.MolFromSmarts("[CH3]-[c;r5;$(*:[s,o,se,te])]")
# These depend on the chain length without a finite, nonzero limit, or merge into the band edge.
_WITHOUT_CHAIN_LIMIT = ("reorg", "total_energy", "fwhm", "_minus_", "_plus_", "s0s2")


@dataclass(frozen=True)
class RepeatUnit:
    """The smallest repeat unit of a polymer, at a canonical cut. `smiles` has two `*`, which join head to tail."""

    smiles: str
    note: str = field(default="", compare=False)

    def build_oligomer(self, length: int, truncate_side_chains: bool = False) -> Molecule:
        """Join `length` units and cap them with hydrogen. `truncate_side_chains` shortens alkyl chains to methyl."""
        unit = Chem.MolFromSmiles(self.smiles)
        if truncate_side_chains:
            while unit.HasSubstructMatch(_ALKYL_END):
                unit = Chem.DeleteSubstructs(unit, _ALKYL_END)
                unit.UpdatePropertyCache()
                Chem.FastFindRings(unit)
        head, tail = _find_dummies(unit)
        chain = Chem.RWMol()
        for index in range(length):
            offset = chain.GetNumAtoms()
            chain.InsertMol(unit)
            chain.GetAtomWithIdx(offset + head).SetAtomMapNum(index)
            chain.GetAtomWithIdx(offset + tail).SetAtomMapNum((index + 1) % length)
        for atom in (head, chain.GetNumAtoms() - unit.GetNumAtoms() + tail):
            chain.GetAtomWithIdx(atom).SetAtomicNum(1)
        return from_drawing(Chem.molzip(chain.GetMol()))

    def build_oligomers(self) -> dict[int, Molecule]:
        """Return the two oligomers for `extrapolate_properties` by length, with alkyl chains shortened to methyl."""
        unit_size = self.build_oligomer(1, truncate_side_chains=True).heavy_atom_count
        longer = min(max(_MAX_OLIGOMER_HEAVY_ATOM_COUNT // unit_size, 2), _MAX_OLIGOMER_LENGTH)
        return {length: self.build_oligomer(length, truncate_side_chains=True) for length in (longer // 2, longer)}


def parse_repeat_unit(text: str, is_polymer: bool = False) -> RepeatUnit | None:
    """Parse `text` as a polymer, or return None if it does not denote one.

    Args:
        text: A polymer's name, a SMILES with two `*`, or a CXSMILES with repeat brackets.
        is_polymer: Any other `text` is a unit capped by hydrogen or methyl, whose links are inferred.

    Raises:
        ItemError: `text` is not a valid linear repeat unit.
    """
    material = find_material(text := text.strip())
    smiles = material.smiles if material else text
    notes = [f"read as the material {material.name}"] if material else []
    with rdBase.BlockLogs():
        if "*" in smiles or "|Sg:" in smiles or ",Sg:" in smiles:
            unit = _extract_unit(parse_unsanitized_smiles(smiles))
        elif is_polymer:
            unit = _infer_links(Chem.MolFromSmiles(parse_smiles(text).smiles))
            notes.append("the link atoms of the repeat unit were inferred")
        else:
            return None
        repeat_unit = RepeatUnit(_canonicalize_unit(unit), "; ".join(notes))
        if repeat_unit.build_oligomer(1).charge:
            raise ItemError("unsupported", "the repeat unit is charged, so its chain has no finite limit")
    return repeat_unit


def has_chain_limit(name: str) -> bool:
    """Return whether the property `name` is an energy or a wavelength that converges with the chain length."""
    return name.endswith(("_ev", "_nm")) and not any(part in name for part in _WITHOUT_CHAIN_LIMIT)


def extrapolate_properties(properties_by_length: Mapping[int, Mapping[str, float]]) -> dict[str, float]:
    """Extrapolate those properties of two oligomers, `properties_by_length`, that have a limit for an infinite chain.

    A level of n coupled units is E(n) = E(∞) + a·(1 − cos(π/(n + 1))). Wavelengths are extrapolated as energies.
    """
    (shorter, first), (longer, second) = sorted(properties_by_length.items())
    first_x, second_x = (1 - math.cos(math.pi / (length + 1)) for length in (shorter, longer))
    limits = {}
    for name in filter(has_chain_limit, second):
        is_wavelength = name.endswith("_nm")
        first_ev, second_ev = (PHOTON_EV_NM / row[name] if is_wavelength else row[name] for row in (first, second))
        limit_ev = second_ev - (first_ev - second_ev) * second_x / (first_x - second_x)
        limits[name] = (PHOTON_EV_NM / limit_ev if limit_ev > 0 else math.nan) if is_wavelength else limit_ev
    return limits


def _find_dummies(structure: Chem.Mol) -> list[int]:
    return [atom.GetIdx() for atom in structure.GetAtoms() if atom.GetAtomicNum() == 0]


def _extract_unit(structure: Chem.Mol) -> Chem.Mol:
    """Return the repeat unit of `structure`: the part inside its repeat brackets, or all of it."""
    groups = [g for g in Chem.GetMolSubstanceGroups(structure) if g.GetPropsAsDict().get("TYPE") == "SRU"]
    if len(groups) != len(Chem.GetMolSubstanceGroups(structure)) or len(groups) > 1:
        raise ItemError("unsupported", "a polymer with several or unusual brackets: give one repeat unit with two *")
    unit = Chem.RWMol(structure)
    if groups:
        inside = set(groups[0].GetAtoms())
        Chem.ClearMolSubstanceGroups(unit)
        for atom in reversed(list(structure.GetAtoms())):
            if atom.GetIdx() not in inside:
                if any(neighbor.GetIdx() in inside for neighbor in atom.GetNeighbors()):
                    unit.ReplaceAtom(atom.GetIdx(), Chem.Atom(0))
                else:
                    unit.RemoveAtom(atom.GetIdx())
    dummies = [unit.GetAtomWithIdx(index) for index in _find_dummies(unit)]
    is_linear = len(dummies) == 2 and all(
        [bond.GetBondType() for bond in atom.GetBonds()] == [Chem.BondType.SINGLE]
        and atom.GetNeighbors()[0].GetAtomicNum() > 1
        for atom in dummies
    )
    if not is_linear or len(Chem.GetMolFrags(unit)) > 1:
        raise ItemError(
            "unsupported", "a polymer repeat unit must be connected and have two *, each with one single bond"
        )
    for atom in unit.GetAtoms():
        atom.SetAtomMapNum(0)
    for atom in dummies:
        atom.SetIsotope(0)
    if (sanitized := Chem.MolFromSmiles(Chem.MolToSmiles(unit))) is None:
        raise ItemError("input", "the repeat unit is not a valid structure: check its valences and aromatic rings")
    return sanitized


def _infer_links(capped: Chem.Mol) -> Chem.Mol:
    """Add two `*` to `capped`, at the reactive positions that lie farthest apart, or in place of two methyl caps."""
    from scipy.sparse.csgraph import shortest_path  # Deferred: SciPy is slow to import.

    unit = Chem.RWMol(capped)
    # A path through a bridging atom, such as fluorene's C9, is not the path of conjugation.
    weights = np.ones(capped.GetNumAtoms())
    weights[[atom for (atom,) in capped.GetSubstructMatches(_BRIDGING_ATOM)]] = 2
    distances = shortest_path(Chem.GetAdjacencyMatrix(capped) * np.outer(weights, weights))
    bonuses: dict[int, float] = {}
    for pattern, bonus in _LINK_BONUSES:
        for (atom,) in capped.GetSubstructMatches(pattern):
            bonuses.setdefault(atom, bonus)
    methyl_by_atom = {atom: methyl for methyl, atom in capped.GetSubstructMatches(_METHYL_CAP)}
    bonuses |= dict.fromkeys(methyl_by_atom, _LINK_BONUSES[0][1] - 0.1)
    if len(bonuses) < 2:
        raise ItemError("input", "cannot infer the link atoms of the polymer: write its repeat unit with two *")
    for atom in max(combinations(bonuses, 2), key=lambda pair: distances[pair] + sum(map(bonuses.__getitem__, pair))):
        if atom in methyl_by_atom:
            unit.ReplaceAtom(methyl_by_atom[atom], Chem.Atom(0))
        else:
            unit.AddBond(atom, unit.AddAtom(Chem.Atom(0)), Chem.BondType.SINGLE)
    linked = Chem.MolFromSmiles(Chem.MolToSmiles(unit))
    for dummy, first, second, aryl in linked.GetSubstructMatches(_VINYLENE_LINK):
        bond = linked.GetBondBetweenAtoms(first, second)
        bond.SetStereoAtoms(*((dummy, aryl) if bond.GetBeginAtomIdx() == first else (aryl, dummy)))
        bond.SetStereo(Chem.BondStereo.STEREOTRANS)
    return Chem.MolFromSmiles(Chem.MolToSmiles(linked))


def _canonicalize_unit(unit: Chem.Mol) -> str:
    """Return the same SMILES for every cut and every multiple of one polymer's repeat unit."""
    backbone = Chem.GetShortestPath(unit, *_find_dummies(unit))
    cuts = [
        (bond.GetIdx(), (1, 2) if bond.GetBeginAtomIdx() == first else (2, 1))
        for first, second in pairwise(backbone[1:-1])
        if not (bond := unit.GetBondBetweenAtoms(first, second)).IsInRing()
        and bond.GetBondType() == Chem.BondType.SINGLE
    ]
    # Each segment has an entry, with isotope 1, and an exit, with isotope 2.
    pieces = Chem.RWMol(unit)
    pieces.GetAtomWithIdx(backbone[0]).SetIsotope(1)
    pieces.GetAtomWithIdx(backbone[-1]).SetIsotope(2)
    if cuts:
        bonds, labels = zip(*cuts, strict=True)
        pieces = Chem.RWMol(Chem.FragmentOnBonds(pieces, bonds, dummyLabels=labels))
    atom_indices: list[tuple[int, ...]] = []
    fragments = Chem.GetMolFrags(pieces, asMols=True, fragsMolAtomMapping=atom_indices)
    order = dict.fromkeys(next(n for n, atoms in enumerate(atom_indices) if atom in atoms) for atom in backbone)
    segments = [Chem.CanonSmiles(Chem.MolToSmiles(fragments[index])) for index in order]
    period = next(n for n in range(1, len(segments) + 1) if segments == segments[n:] + segments[:n])
    candidates = [_join_segments((segments * 2)[start : start + period]) for start in range(period)]
    # A cut between aromatic atoms comes first, so that the capped unit keeps its functional groups.
    return min(candidates, key=lambda smiles: (-_count_aromatic_links(smiles), smiles))


def _join_segments(segments: list[str]) -> str:
    numbered = [
        segment.replace("[1*]", f"[*:{index}]").replace("[2*]", f"[*:{(index + 1) % len(segments)}]")
        for index, segment in enumerate(segments)
    ]
    return Chem.CanonSmiles(Chem.MolToSmiles(Chem.molzip(Chem.MolFromSmiles(".".join(numbered).replace("[*:0]", "*")))))


def _count_aromatic_links(smiles: str) -> int:
    unit = Chem.MolFromSmiles(smiles)
    return sum(unit.GetAtomWithIdx(index).GetNeighbors()[0].GetIsAromatic() for index in _find_dummies(unit))
