"""The standard form of a metal complex, whether it is written as ions, with dative bonds or with separated charges.

In the standard form an anionic donor has a single bond to the metal, and a neutral donor a dative bond. RDKit allows no
dative bond to aluminum, so its neutral donors have separated charges.
"""

from itertools import combinations

from rdkit import Chem

from ocnet.chem.metals import find_metals
from ocnet.errors import ItemError

# Vacant sites of these metals are filled from the ligands' free donors.
_DEFAULT_COORDINATION_NUMBERS = {
    "Ir": 6,
    "Ru": 6,
    "Os": 6,
    "Rh": 6,
    "Al": 6,
    "Ga": 6,
    "Pt": 4,
    "Pd": 4,
    "Zn": 4,
    "Be": 4,
    "Ni": 4,
}
# The first matching pattern sets an atom's strength.
_DONOR_STRENGTHS = [
    (Chem.MolFromSmarts(smarts), strengths)
    for smarts, strengths in (
        ("[#6-;X2,X1]", 10.0),
        ("[$([O-]S(=O)=O),$([O-][N+]=O),$([O-][Cl])]", 1.0),
        ("[#7-,#8-,#16-,#34-,#6-]", 6.0),
        ("[$([nX2;r6]),PX3]", 5.0),
        ("[nX2]", 4.5),
        ("[NX2]", 4.0),
        ("[SX1,SeX1]", 3.0),
        ("[OX1]", 2.5),
        ("[NX3+0;!$(N-a);!$(N-C=*)]", 2.0),
        ("[NX3+0,SX2,OX2]", 0.5),
    )
]
_CHELATE_BONUS = {4: 0.0, 5: 3.0, 6: 2.0, 7: -2.0, 8: -4.0}  # by the size of the ring that the metal closes
_MONODENTATE_DONOR = Chem.MolFromSmarts("[$([Cl,Br,I;-;X0]),$([C-]#*)]")
_DIKETONATE = Chem.MolFromSmarts("[CX3-;$(C(C=O)C=O)]C=O")
_CARBENE = Chem.MolFromSmarts("[#6X2+0;v2]-,:[#7X3+0]")


def bind_ligands(source: Chem.Mol) -> Chem.Mol:
    """Return `source` in ionic form: detach each metal, fill its vacant sites, and bind all donors by dative bonds.

    Raises:
        ItemError: If the donors of a metal cannot be determined.
    """
    structure = Chem.RWMol(source)
    Chem.SanitizeMol(structure, Chem.SANITIZE_CLEANUP_ORGANOMETALLICS | Chem.SANITIZE_SYMMRINGS)
    metals = find_metals(structure)
    donors = {metal: _detach_metal(structure, metal, metals) for metal in metals}
    Chem.SanitizeMol(structure, Chem.SANITIZE_CLEANUP | Chem.SANITIZE_SYMMRINGS | Chem.SANITIZE_KEKULIZE)
    _normalize_donors(structure)
    Chem.SanitizeMol(structure)
    if len(metals) == 1:
        donors[metals[0]] = _fill_vacancies(structure, metals[0], donors[metals[0]])
    Chem.Kekulize(structure, clearAromaticFlags=True)
    for metal in metals:
        if not donors[metal] and structure.GetAtomWithIdx(metal).GetDegree() == 0 and len(metals) > 1:
            symbol = structure.GetAtomWithIdx(metal).GetSymbol()
            raise ItemError("unsupported", f"several metal atoms, with {symbol} unbound: write the bonds to each")
        for donor in donors[metal]:
            structure.AddBond(donor, metal, Chem.BondType.DATIVE)
    _clear_chelate_stereo(structure)
    return structure.GetMol()


def neutralize_donors(ionic: Chem.Mol) -> Chem.Mol:
    """Convert the result `ionic` of `bind_ligands` to the standard form."""
    structure = Chem.Mol(ionic)
    Chem.Kekulize(structure, clearAromaticFlags=True)
    for index in find_metals(structure):
        metal = structure.GetAtomWithIdx(index)
        allows_any_valence = -1 in Chem.GetPeriodicTable().GetValenceList(metal.GetAtomicNum())
        for bond in metal.GetBonds():
            donor = bond.GetOtherAtom(metal)
            if bond.GetBondType() == Chem.BondType.DATIVE and (donor.GetFormalCharge() < 0 or not allows_any_valence):
                bond.SetBondType(Chem.BondType.SINGLE)
                transfer_charge(donor, metal)
    Chem.SanitizeMol(structure)
    return structure


def _detach_metal(structure: Chem.RWMol, metal: int, metals: list[int]) -> list[int]:
    center = structure.GetAtomWithIdx(metal)
    center.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    center.SetNumRadicalElectrons(0)
    donors = []
    for donor, bond_type in [(bond.GetOtherAtomIdx(metal), bond.GetBondType()) for bond in center.GetBonds()]:
        if donor in metals or bond_type not in (Chem.BondType.SINGLE, Chem.BondType.DATIVE):
            continue
        atom = structure.GetAtomWithIdx(donor)
        atom.SetNumExplicitHs(atom.GetTotalNumHs())
        atom.SetNoImplicit(True)
        atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
        structure.RemoveBond(metal, donor)
        if bond_type == Chem.BondType.SINGLE:
            transfer_charge(center, atom)
        donors.append(donor)
    structure.UpdatePropertyCache(strict=False)
    return donors


def transfer_charge(electron_donor: Chem.Atom, electron_acceptor: Chem.Atom) -> None:
    """Raise the formal charge of `electron_donor` by 1, and lower that of `electron_acceptor` by 1."""
    electron_donor.SetFormalCharge(electron_donor.GetFormalCharge() + 1)
    electron_acceptor.SetFormalCharge(electron_acceptor.GetFormalCharge() - 1)


def _normalize_donors(structure: Chem.RWMol) -> None:
    """Convert carbenes, which RDKit treats as diradicals, to ylides, and move a diketonate's charge to oxygen."""
    for carbon, (carbonyl, oxygen) in {c: rest for c, *rest in structure.GetSubstructMatches(_DIKETONATE)}.items():
        structure.GetBondBetweenAtoms(carbon, carbonyl).SetBondType(Chem.BondType.DOUBLE)
        structure.GetBondBetweenAtoms(carbonyl, oxygen).SetBondType(Chem.BondType.SINGLE)
        transfer_charge(structure.GetAtomWithIdx(carbon), structure.GetAtomWithIdx(oxygen))
    for carbon, nitrogen in dict(structure.GetSubstructMatches(_CARBENE)).items():
        structure.GetBondBetweenAtoms(carbon, nitrogen).SetBondType(Chem.BondType.DOUBLE)
        structure.GetAtomWithIdx(carbon).SetNumRadicalElectrons(0)
        transfer_charge(structure.GetAtomWithIdx(nitrogen), structure.GetAtomWithIdx(carbon))


def _fill_vacancies(structure: Chem.Mol, metal: int, bound_donors: list[int]) -> list[int]:
    symbol = structure.GetAtomWithIdx(metal).GetSymbol()
    site_count = _DEFAULT_COORDINATION_NUMBERS.get(symbol, 0) - structure.GetAtomWithIdx(metal).GetTotalDegree()
    donors = list(bound_donors)
    if len(donors) < site_count:
        chelates = find_chelating_pairs(structure)
        ligand_indices = {atom: number for number, atoms in enumerate(Chem.GetMolFrags(structure)) for atom in atoms}
        # Each ligand gets two bonds before any gets a third.
        for pair in chelates:
            ligand_donors = {donor for donor in donors if ligand_indices[donor] == ligand_indices[pair[0]]}
            if ligand_donors < set(pair) and len({*donors, *pair}) <= site_count:
                donors += sorted(set(pair) - ligand_donors)
        while len(donors) < site_count and (donor := _find_next_donor(structure, chelates, donors)) is not None:
            donors.append(donor)
        free_donors = [atom for (atom,) in structure.GetSubstructMatches(_MONODENTATE_DONOR) if atom not in donors]
        donors += free_donors[: site_count - len(donors)]
    if not bound_donors and len(donors) < max(min(site_count, 4), 6 * (symbol == "Ir"), 1):
        raise ItemError("unsupported", f"cannot determine how the ligands bind to {symbol}: write the bonds to it")
    return donors


def _find_next_donor(structure: Chem.Mol, chelates: list[tuple[int, ...]], donors: list[int]) -> int | None:
    """Return the best unbound atom that chelates with one of `donors`, on a side where that has no chelate ring yet."""

    def find_first_bond(donor: int, partner: int) -> tuple[int, ...]:
        return Chem.GetShortestPath(structure, donor, partner)[:2]

    directed_pairs = [directed for pair in chelates for directed in (pair, pair[::-1]) if directed[0] in donors]
    used_bonds = {find_first_bond(*pair) for pair in directed_pairs if pair[1] in donors}
    return next((pair[1] for pair in directed_pairs if find_first_bond(*pair) not in used_bonds), None)


def find_chelating_pairs(structure: Chem.Mol) -> list[tuple[int, ...]]:
    """Return the pairs of donor atoms in `structure` that can chelate a metal, in descending order of score."""
    strengths: dict[int, float] = {}
    for pattern, value in _DONOR_STRENGTHS:
        for (atom,) in structure.GetSubstructMatches(pattern):
            strengths.setdefault(atom, value)
    rings = [set(ring) for ring in structure.GetRingInfo().AtomRings() if len(ring) < 8]
    ranks = list(Chem.CanonicalRankAtoms(structure, includeChirality=False))
    scored = []
    for pair in combinations(strengths, 2):
        path = Chem.GetShortestPath(structure, *pair)
        # A path along two bonds of one ring curves away from the metal.
        if len(path) + 1 in _CHELATE_BONUS and all(len(ring.intersection(path)) < 3 for ring in rings):
            score = strengths[pair[0]] + strengths[pair[1]] + _CHELATE_BONUS[len(path) + 1]
            scored.append((-score, sorted(ranks[atom] for atom in pair), pair))
    return [pair for *_, pair in sorted(scored)]


def _clear_chelate_stereo(structure: Chem.RWMol) -> None:
    """Clear the E/Z marks in chelate rings: RDKit keeps them, because its rings exclude dative bonds."""
    Chem.SetBondStereoFromDirections(structure)
    for bond in structure.GetBonds():
        bond.SetBondDir(Chem.BondDir.NONE)
    for ring in Chem.GetSymmSSSR(Chem.Mol(structure), includeDativeBonds=True):
        if len(atoms := list(ring)) < 8:
            for first, second in zip(atoms, atoms[1:] + atoms[:1], strict=True):
                structure.GetBondBetweenAtoms(first, second).SetStereo(Chem.BondStereo.STEREONONE)
    Chem.SetDoubleBondNeighborDirections(structure)
