"""The standardization pipeline, which maps every notation of a molecule to one structure, and its validation."""

import re

from rdkit import Chem
from rdkit.Chem import rdMolDescriptors, rdqueries

from ocnet.chem.metals import METAL, find_metals
from ocnet.chem.standardization.alkali import normalize_alkali_metals
from ocnet.chem.standardization.complexes import bind_ligands, transfer_charge
from ocnet.chem.standardization.lewis import assign_bond_orders
from ocnet.chem.standardization.resonance import CHARGED, find_best_resonance_forms
from ocnet.errors import ItemError

_MAX_SOLVENT_ATOM_COUNT = 8
_DUMMY_ATOM = Chem.MolFromSmarts("[#0]")
_RADICAL = rdqueries.NumRadicalElectronsGreaterQueryAtom(0)
# Counter-ions that can be larger than the dye.
_BULKY_ION = Chem.MolFromSmarts(
    "[$([B-](c)(c)(c)c),$([P+;R0](c)(c)(c)c),$([N+](C[CH2][CH2][CH3])(C[CH2][CH2][CH3])(C[CH2][CH2][CH3])CCCC),"
    "$([N-](S(=O)=O)S(=O)=O),$([O-]S(=O)(=O)c1[cH][cH]c([CH3])[cH][cH]1)]"
)
# Borates and squaraines require a charge pair. A repair may add no other charges.
_REQUIRES_CHARGE_PAIR = Chem.MolFromSmarts("[$([#5X4+0]),$([Cv3]1C(=O)[Cv3]C1=O)]")
_IRREGULAR_VALENCE = Chem.MolFromSmarts("[+0;#5X4,#6v3,#7v2,#16v3]")
_HYPERCOORDINATE = Chem.MolFromSmarts("[X5,X6]")
_COVALENT_BOND_TYPES = (Chem.BondType.SINGLE, Chem.BondType.DOUBLE, Chem.BondType.TRIPLE, Chem.BondType.AROMATIC)
_DATIVE_BOND_TO_ALKALI = Chem.MolFromSmarts("*->[Li,Na,K,Rb,Cs;D1]")  # RDKit's sanitization of an excess bond
_METHYLIDENE_HYDROGEN = Chem.MolFromSmarts("[#1;!2]-[CX3H2;!$(*[2#1])]")  # RDKit would keep it for a spurious E/Z mark.
_POLYMER_GROUP_TYPES = ("SRU", "COP", "MON", "MER", "CRO", "GRA", "MOD", "ANY")
# As the counter-ion of an anion, these stand for a covalent compound or a complex.
_COVALENT_CATION = Chem.MolFromSmarts("[D0;#1+,+2,+3,+4]")


def standardize_structure(source: Chem.Mol) -> tuple[Chem.Mol, str]:
    """Return the standard form of `source`, with implicit hydrogens, and a note on the changes. Coordinates are kept.

    Raises:
        ItemError: If `source` is not one valid closed-shell molecule.
    """
    if source.GetNumAtoms() == 0:
        raise ItemError("input", "the structure is empty")
    validate_fully_specified(source)
    structure = Chem.RWMol(source)
    structure.UpdatePropertyCache(strict=False)
    for atom in structure.GetAtomsMatchingQuery(rdqueries.HasPropQueryAtom("molAtomMapNumber")):
        atom.SetAtomMapNum(0)
    for (center,) in structure.GetSubstructMatches(_HYPERCOORDINATE):
        structure.GetAtomWithIdx(center).SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    for hydrogen, carbon in structure.GetSubstructMatches(_METHYLIDENE_HYDROGEN):
        structure.GetBondBetweenAtoms(hydrogen, carbon).SetBondDir(Chem.BondDir.NONE)
    normalize_alkali_metals(structure)
    _normalize_dative_bonds(structure)
    try:
        structure, repair_note = _repair_closed_shell(structure)
        if structure.HasSubstructMatch(METAL):
            structure = bind_ligands(structure)
            structure = Chem.RemoveHs(structure, sanitize=False)
            Chem.SanitizeMol(structure, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES)
        else:
            structure = Chem.RemoveHs(structure)
        if structure.HasSubstructMatch(_DATIVE_BOND_TO_ALKALI):
            raise ItemError("input", "impossible valence: an atom bonded to an alkali metal has too many bonds")
        Chem.AssignStereochemistry(structure, cleanIt=True, force=True)
        structure, component_note = _select_main_component(find_best_resonance_forms(structure)[0])
    except Chem.KekulizeException as error:
        reason = "the aromatic rings cannot be kekulized: is a hydrogen or a charge missing, as in [nH]?"
        raise ItemError("input", reason, str(error)) from None
    except Chem.AtomValenceException as error:
        atom = source.GetAtomWithIdx(min(error.cause.GetAtomIdx(), source.GetNumAtoms() - 1))
        reason = f"impossible valence: atom {atom.GetIdx() + 1} ({atom.GetSymbol()}) has too many bonds"
        raise ItemError("input", reason, str(error)) from None
    except Chem.MolSanitizeException as error:
        raise ItemError("input", f"not a valid structure: {error}") from None
    _validate_closed_shell(structure)
    Chem.AssignStereochemistry(structure, cleanIt=True, force=True)
    return structure, "; ".join(filter(None, (repair_note, component_note)))


def validate_fully_specified(structure: Chem.Mol) -> None:
    """Raise ItemError if `structure` is a repeat unit, a fragment, or has an abbreviation in place of a group."""
    group_types = [group.GetPropsAsDict().get("TYPE") for group in Chem.GetMolSubstanceGroups(structure)]
    if any(group_type in _POLYMER_GROUP_TYPES for group_type in group_types) or structure.HasProp("_molLinkNodes"):
        raise ItemError("unsupported", "a polymer repeat unit (it has repeat brackets): give a capped oligomer")
    if structure.HasSubstructMatch(_DUMMY_ATOM):
        raise ItemError("unsupported", "a polymer repeat unit or fragment (it has a *): give a capped oligomer")
    for atom in structure.GetAtomsMatchingQuery(rdqueries.HasPropQueryAtom("molFileAlias")):
        alias, symbol = atom.GetProp("molFileAlias").strip(), atom.GetSymbol()
        # A molfile draws an abbreviation such as OMe or Ph as one terminal atom with an alias.
        is_label = re.fullmatch(rf"(H\d?)?({symbol})?(H\d?)?([(_]?\d+\w?\)?)?'*" + "|Me" * (symbol == "C"), alias)
        if atom.GetDegree() == 1 and not is_label:
            raise ItemError("input", f"atom {atom.GetIdx() + 1} is the abbreviation {alias[:20]!r}: draw the group")


def _normalize_dative_bonds(structure: Chem.RWMol) -> None:
    """Convert each dative bond between nonmetals, such as N→B, to a single bond with separated charges."""
    metals = set(find_metals(structure))
    for bond in map(structure.GetBondWithIdx, range(structure.GetNumBonds())):
        if bond.GetBondType() in _COVALENT_BOND_TYPES:
            continue
        if bond.GetBondType() != Chem.BondType.DATIVE:
            raise ItemError(
                "input", f"a bond of type {bond.GetBondType().name.lower()}: give it an order, or make it dative"
            )
        if not metals & {bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()}:
            bond.SetBondType(Chem.BondType.SINGLE)
            transfer_charge(bond.GetBeginAtom(), bond.GetEndAtom())


def _repair_closed_shell(structure: Chem.Mol) -> tuple[Chem.Mol, str]:
    """Reassign the bonds of a closed shell that is written as a diradical, or with four bonds to a neutral boron."""
    if not structure.HasSubstructMatch(_IRREGULAR_VALENCE) or structure.HasSubstructMatch(METAL):
        return structure, ""
    pi_bond_rewards = {bond.GetIdx(): 0.01 * bond.GetBondTypeAsDouble() for bond in structure.GetBonds()}
    repaired = assign_bond_orders(structure, Chem.GetFormalCharge(structure), pi_bond_rewards)
    max_charged_count = len(structure.GetSubstructMatches(CHARGED)) + 2 * len(
        structure.GetSubstructMatches(_REQUIRES_CHARGE_PAIR)
    )
    if repaired is None or len(repaired.GetSubstructMatches(CHARGED)) > max_charged_count:
        return structure, ""
    return repaired, "redrawn as a closed shell"


def _select_main_component(structure: Chem.Mol) -> tuple[Chem.Mol, str]:
    """Drop counter-ions and solvent of crystallization."""
    if len(Chem.GetMolFrags(structure)) == 1:
        return structure, ""
    components = {Chem.MolToSmiles(component): component for component in Chem.GetMolFrags(structure, asMols=True)}
    main_smiles = max(sorted(components), key=lambda smiles: _rank_component(components[smiles]))
    main = components.pop(main_smiles)
    notes = []
    for smiles, component in sorted(components.items()):
        charge = Chem.GetFormalCharge(component)
        is_small = component.GetNumHeavyAtoms() <= min(_MAX_SOLVENT_ATOM_COUNT, main.GetNumHeavyAtoms() / 2)
        if Chem.GetFormalCharge(main) < 0 and component.HasSubstructMatch(_COVALENT_CATION):
            raise ItemError("unsupported", f"cannot determine how {smiles} binds to the anion: write the bonds to it")
        if charge * Chem.GetFormalCharge(main) < 0 or (charge and is_small):
            notes.append(f"counter-ion {smiles} dropped")
        elif is_small:
            notes.append(f"small molecule {smiles} dropped")
        else:
            raise ItemError("input", "a mixture of different molecules: give each its own row")
    return main, "; ".join(notes) or "one of several identical molecules kept"


def _rank_component(component: Chem.Mol) -> tuple[bool, int]:
    is_spectator = component.GetNumHeavyAtoms() == 1 or component.HasSubstructMatch(_BULKY_ION)
    conjugated_bond_count = sum(bond.GetIsConjugated() for bond in component.GetBonds())
    return conjugated_bond_count > 0 and not is_spectator, component.GetNumHeavyAtoms()


def _validate_closed_shell(structure: Chem.Mol) -> None:
    metals = find_metals(structure)
    for atom in structure.GetAtomsMatchingQuery(_RADICAL):
        if atom.GetIdx() not in metals:
            raise ItemError(
                "unsupported", f"open-shell: a radical on {atom.GetSymbol()}; only closed shells are supported"
            )
    if metals:
        electron_count = sum(atom.GetAtomicNum() + atom.GetTotalNumHs() for atom in structure.GetAtoms())
        if (electron_count - Chem.GetFormalCharge(structure)) % 2:
            symbol, formula = (
                structure.GetAtomWithIdx(metals[0]).GetSymbol(),
                rdMolDescriptors.CalcMolFormula(structure),
            )
            reason = (
                f"open-shell: {formula} has an odd number of electrons; check the charges of {symbol} and its ligands"
            )
            raise ItemError("unsupported", reason)
