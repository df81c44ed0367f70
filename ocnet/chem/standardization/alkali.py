"""Alkali metals: counter-ions, except in a chelate such as Liq, the lithium complex of 8-hydroxyquinoline."""

from rdkit import Chem

from ocnet.chem.standardization.complexes import transfer_charge

_SINGLY_BONDED = Chem.MolFromSmarts("[Li,Na,K,Rb,Cs;D1]~[O,S,#7,F,Cl,Br,I]")
_FREE_CATION = Chem.MolFromSmarts("[Li,Na,K,Rb,Cs;D0;+]")
# The first atom is the anionic donor and the last is the neutral one. Each pattern matches Kekulé and aromatic forms.
_QUINOLINOLATE = Chem.MolFromSmarts("[OX1-]-[#6X3;R]@[#6X3;D3;$(*(@*)(@*)@*)]@[#7X2+0]")
_ENOLATE = "[OX1-;$(*-[#6X3]=,:[#6]),$(*-[#6X3]@[#6X3]);!$(*-[#6]=[#8,#16])]-[#6X3]~[#6X3]"
_LITHIUM_CHELATES = [
    _QUINOLINOLATE,
    Chem.MolFromSmarts(f"{_ENOLATE}-!@[#6X3]~[#7X2+0]"),  # 2-pyridylphenolates and salicylaldiminates
    Chem.MolFromSmarts(f"{_ENOLATE}@[#6X3;$(*(@*)(@*)@*)]@[#7X2+0]"),  # benzo[h]quinolin-10-olate
    Chem.MolFromSmarts("[OX1-]-C=!@C-C=[OX1+0]"),  # β-diketonates
]


def normalize_alkali_metals(structure: Chem.RWMol) -> None:
    """Ionize each alkali metal of `structure` that has one bond, then bind the cations that a monoanion chelates."""
    for metal, donor in structure.GetSubstructMatches(_SINGLY_BONDED):
        if structure.GetBondBetweenAtoms(metal, donor).GetBondType() == Chem.BondType.SINGLE:
            transfer_charge(structure.GetAtomWithIdx(metal), structure.GetAtomWithIdx(donor))
        structure.RemoveBond(metal, donor)
    if not (cations := structure.GetSubstructMatches(_FREE_CATION)):
        return
    monoanions = [
        set(atoms)
        for atoms in Chem.GetMolFrags(structure)
        if sum(structure.GetAtomWithIdx(atom).GetFormalCharge() for atom in atoms) == -1
    ]
    for (metal,) in cations:
        structure.UpdatePropertyCache(strict=False)
        Chem.GetSymmSSSR(structure)
        patterns = _LITHIUM_CHELATES if structure.GetAtomWithIdx(metal).GetSymbol() == "Li" else [_QUINOLINOLATE]
        matches = (match for pattern in patterns for match in structure.GetSubstructMatches(pattern))
        if match := next((match for match in matches if any(match[0] in atoms for atoms in monoanions)), None):
            monoanions = [atoms for atoms in monoanions if match[0] not in atoms]
            structure.AddBond(match[0], metal, Chem.BondType.DATIVE)
            structure.AddBond(match[-1], metal, Chem.BondType.DATIVE)
    structure.UpdatePropertyCache(strict=False)
