"""The canonical resonance form of a delocalized charge, as in a BODIPY, a cyanine or a diketonate."""

from collections.abc import Iterator
from itertools import pairwise

from rdkit import Chem

from ocnet.chem.metals import METAL
from ocnet.chem.standardization.complexes import neutralize_donors

CHARGED = Chem.MolFromSmarts("[!+0]")
_ADJACENT_CHARGES = Chem.MolFromSmarts("[+]~[-]")
_QUINOID = Chem.MolFromSmarts("a=*")  # RDKit calls many such rings aromatic.
_AROMATIC = Chem.MolFromSmarts("a")
# Excludes the charge pairs of nitro groups, N-oxides and similar groups.
_MOBILE_CHARGE = Chem.MolFromSmarts(
    "[$([#7X3,#8X2,#16X2,#34X2,#6X3;+;!$(*~[#7,#8;-])]),$([#7,#8,#16;-;!$(*~[#7+;X3;$(*=*),$(*~[#8])])]),$([#6X3-;!$(*->*)])]"
)
_MAX_PATH_LENGTH = 16
_MAX_FORM_COUNT = 64
# By formal charge and atomic number.
_CHARGE_COSTS = {1: {7: 0, 16: 1, 34: 1, 8: 1, 6: 2}, -1: {8: 0, 16: 0, 7: 1, 6: 2}}
_SINGLE, _DOUBLE = Chem.BondType.SINGLE, Chem.BondType.DOUBLE


def find_best_resonance_forms(structure: Chem.Mol) -> list[Chem.Mol]:
    """Return the resonance forms of `structure` of lowest cost, sorted by SMILES. A complex must be in ionic form."""
    has_metal = structure.HasSubstructMatch(METAL)
    if not has_metal and not structure.HasSubstructMatch(_MOBILE_CHARGE):
        return [structure]
    queue, visited, forms = [structure], {_find_charged_atoms(structure)}, {}
    for form in queue:
        standardized = neutralize_donors(form) if has_metal else form
        forms[Chem.MolToSmiles(standardized)] = (_compute_form_cost(standardized), standardized)
        for shifted in _iter_charge_shifts(form):
            if len(visited) == _MAX_FORM_COUNT:
                break
            if _find_charged_atoms(shifted) not in visited:
                visited.add(_find_charged_atoms(shifted))
                shifted.UpdatePropertyCache(strict=False)
                Chem.SanitizeMol(shifted, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES)
                queue.append(shifted)
    min_cost = min(form_cost for form_cost, _ in forms.values())
    return [form for _, (form_cost, form) in sorted(forms.items()) if form_cost == min_cost]


def _find_charged_atoms(structure: Chem.Mol) -> tuple[tuple[int], ...]:
    return structure.GetSubstructMatches(CHARGED)


def _compute_form_cost(structure: Chem.Mol) -> tuple[int, ...]:
    charged = [structure.GetAtomWithIdx(index) for (index,) in _find_charged_atoms(structure)]
    cost = sum(_CHARGE_COSTS.get(atom.GetFormalCharge(), {}).get(atom.GetAtomicNum(), 0) for atom in charged)
    hydrogen_count = sum(atom.GetTotalNumHs() for atom in charged)
    pair_count, quinoid_count, aromatic_count = (
        len(structure.GetSubstructMatches(p)) for p in (_ADJACENT_CHARGES, _QUINOID, _AROMATIC)
    )
    return len(charged), -pair_count, cost, quinoid_count, -aromatic_count, hydrogen_count


def _iter_charge_shifts(structure: Chem.Mol) -> Iterator[Chem.Mol]:
    """Yield each structure that results from moving one charge along a path of alternating bonds."""
    if not (sources := structure.GetSubstructMatches(_MOBILE_CHARGE)):
        return
    kekule = Chem.Mol(structure)
    Chem.Kekulize(kekule, clearAromaticFlags=True)
    for (source,) in sources:
        atom = kekule.GetAtomWithIdx(source)
        charge = atom.GetFormalCharge()
        starts_with_double = charge > 0 and atom.GetAtomicNum() != 6
        for path in _iter_alternating_paths(kekule, [source], _DOUBLE if starts_with_double else _SINGLE, charge):
            shifted = Chem.Mol(kekule)
            for first, second in pairwise(path):
                bond = shifted.GetBondBetweenAtoms(first, second)
                bond.SetBondType(_SINGLE if bond.GetBondType() == _DOUBLE else _DOUBLE)
            for index, new_charge in ((source, 0), (path[-1], charge)):
                end = shifted.GetAtomWithIdx(index)
                end.SetNumExplicitHs(end.GetTotalNumHs())
                end.SetNoImplicit(True)
                end.SetFormalCharge(new_charge)
            yield shifted


def _iter_alternating_paths(
    kekule: Chem.Mol, path: list[int], next_bond_type: Chem.BondType, charge: int
) -> Iterator[list[int]]:
    """Yield the extensions of `path`: by a single bond to a lone pair for a cation, by a double bond for an anion."""
    for bond in kekule.GetAtomWithIdx(path[-1]).GetBonds():
        index = bond.GetOtherAtomIdx(path[-1])
        # A double bond with a specified E or Z configuration does not move.
        if bond.GetBondType() != next_bond_type or index in path or bond.GetStereo() != Chem.BondStereo.STEREONONE:
            continue
        atom = kekule.GetAtomWithIdx(index)
        if atom.GetFormalCharge() == 0 and atom.GetAtomicNum() != 6 and atom.GetAtomicNum() in _CHARGE_COSTS[charge]:
            bond_types = [other.GetBondType() for other in atom.GetBonds()]
            has_lone_pair = all(bond_type == _SINGLE for bond_type in bond_types) and atom.GetTotalValence() <= 3
            if has_lone_pair if charge > 0 else next_bond_type == _DOUBLE and atom.GetTotalValence() <= 3:
                yield [*path, index]
        if len(path) < _MAX_PATH_LENGTH:
            yield from _iter_alternating_paths(
                kekule, [*path, index], _SINGLE if next_bond_type == _DOUBLE else _DOUBLE, charge
            )
