"""Random edits that a materials chemist would consider: substituents, heteroatoms, fused rings, donors, ligands.

An edit usually applies to all symmetry-equivalent sites, as a synthesis would.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random

from rdkit import Chem, rdBase

from ocnet.chem.generation.building_blocks import SampleRejectedError, WeightedSampler, parse_building_blocks
from ocnet.chem.generation.fragments import FragmentLibrary
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.generation.templates import SmilesWriter
from ocnet.chem.metals import find_metals
from ocnet.chem.molecule import from_ligands, parse_smiles
from ocnet.chem.standardization.complexes import bind_ligands
from ocnet.errors import ItemError

Site = tuple[int, ...]

_SYMMETRIC_PROBABILITY = 0.75
_ORTHO_PROBABILITY = 0.25  # that a large group may go beside another
_MAX_EQUIVALENT_SITE_COUNT = 4
_MAX_GROUP_ATOM_COUNT = 30
# The generator joins fragments through carbon only, so these donors and small rings are listed here.
_EXTRA_GROUPS = [
    ("*n1c2ccccc2c2ccccc21", 4), ("*n1c2ccc(C(C)(C)C)cc2c2cc(C(C)(C)C)ccc21", 1.5), ("*n1c2ccc(C)cc2c2cc(C)ccc21", 0.5),
    ("*N(c1ccccc1)c1ccccc1", 3), ("*N(c1ccc(C)cc1)c1ccc(C)cc1", 0.5), ("*N(c1ccc(OC)cc1)c1ccc(OC)cc1", 0.5),
    ("*N1c2ccccc2C(C)(C)c2ccccc21", 2), ("*N1c2ccccc2Oc2ccccc21", 2), ("*N1c2ccccc2Sc2ccccc21", 1), ("*N(C)C", 2),
    ("*N(CC)CC", 1), ("*c1c(C)cc(C)cc1C", 1), ("*c1ccncc1", 0.5), ("*c1cccnc1", 0.5), ("*c1cccs1", 1), ("*C(C)=O", 0.5),
    ("*C(=O)OC", 0.5), ("*C(=O)c1ccccc1", 0.5), ("*S(=O)(=O)c1ccccc1", 0.5), ("*C=C(C#N)C#N", 0.5),
]  # fmt: skip
_AROMATIC_CH = Chem.MolFromSmarts("[cH]")
_ORTHO_CH = Chem.MolFromSmarts("[cH;r6;$(*:a!@[!D1])]")
_AROMATIC_EDGE = Chem.MolFromSmarts("[cH;r6,$(*:[s,o,se,nX3])]:[cH]")
_AZA_SITE = Chem.MolFromSmarts("[cH;r6,$(*:c:[s,o]);!$(*:[!#6])]")
_PYRIDINE_NITROGEN = Chem.MolFromSmarts("[nX2+0;!$(*:[!#6])]")
_RING_CHALCOGEN = Chem.MolFromSmarts("[#8,#16,#34;X2+0;R;!$(*[#6]=O)]")
_GROUP_BOND = Chem.MolFromSmarts("c-!@[#5,#6,#7,#8,F,#14,#15,#16,Cl,#32,Br,I]")


class MoleculeEditor:
    """Samples edits with the building blocks of the generator's shipped lists."""

    def __init__(self, rng: Random) -> None:
        rings_csv, fragments_csv, ligands_csv = GenerationSettings().read_lists()
        self._rng = rng
        self._fragments = FragmentLibrary(fragments_csv)
        self._extra_groups = WeightedSampler(_EXTRA_GROUPS)
        rings = parse_building_blocks("rings", rings_csv, ("core", "closes 5", "closes 6"), _keep_edge_bridge)
        self._bridges = (rings["closes 5"] + rings["closes 6"]).filter(bool)
        self._ligands = parse_building_blocks("ligands", ligands_csv, ("main", "ancillary"), _cap_ligand)
        self._edits: WeightedSampler[Callable[[Chem.Mol, Sequence[str]], Chem.Mol]] = WeightedSampler(
            [
                (self._add_group, 3),
                (self._replace_group, 4),
                (self._remove_group, 1.5),
                (self._swap_heteroatom, 1.5),
                (self._fuse_ring, 1),
                (self._replace_ligand, 2),
            ]
        )

    def mutate(self, smiles: str, donor_smiles: Sequence[str] = ()) -> str | None:
        """Return the standard SMILES of `smiles` after one random edit, or None if the sampled edit does not apply.

        A new group can also be taken from one of `donor_smiles`, which is a crossover.
        """
        structure = Chem.MolFromSmiles(smiles)
        try:
            with rdBase.BlockLogs():
                edited = self._edits.sample(self._rng)(structure, donor_smiles)
                edited.UpdatePropertyCache(strict=False)
                molecule = parse_smiles(Chem.MolToSmiles(edited))
        except SampleRejectedError, ItemError:
            return None
        return None if molecule.note or molecule.smiles == smiles else molecule.smiles

    def _add_group(self, structure: Chem.Mol, donor_smiles: Sequence[str]) -> Chem.Mol:
        group = self._sample_group(donor_smiles)
        is_small = group.GetNumAtoms() <= 3
        sites = [site for site in structure.GetSubstructMatches(_AROMATIC_CH) if _is_open(structure, site[0], is_small)]
        if not is_small and self._rng.random() > _ORTHO_PROBABILITY:
            sites = sorted(set(sites) - set(structure.GetSubstructMatches(_ORTHO_CH)))
        edited = Chem.RWMol(structure)
        for site in self._sample_sites(structure, sites):
            _attach_block(edited, group, site)
        return edited

    def _replace_group(self, structure: Chem.Mol, donor_smiles: Sequence[str]) -> Chem.Mol:
        return self._cut_groups(structure, self._sample_group(donor_smiles))

    def _remove_group(self, structure: Chem.Mol, _: Sequence[str]) -> Chem.Mol:
        return self._cut_groups(structure, None)

    def _cut_groups(self, structure: Chem.Mol, replacement: Chem.Mol | None) -> Chem.Mol:
        groups = _find_groups(structure)
        sites = self._sample_sites(structure, list(groups))
        removed_atoms = {atom for site in sites for atom in groups[site]}
        if any(anchor in removed_atoms for anchor, _ in sites):
            raise SampleRejectedError
        edited = Chem.RWMol(structure)
        if replacement:
            for anchor, _ in sites:
                _attach_block(edited, replacement, (anchor,))
        for atom in sorted(removed_atoms, reverse=True):
            edited.RemoveAtom(atom)
        return edited

    def _swap_heteroatom(self, structure: Chem.Mol, _: Sequence[str]) -> Chem.Mol:
        options = [(_AZA_SITE, 7), (_PYRIDINE_NITROGEN, 6), (_RING_CHALCOGEN, self._rng.choice((8, 8, 16, 16, 34)))]
        sampler = WeightedSampler([(option, 1) for option in options if structure.HasSubstructMatch(option[0])])
        pattern, element = sampler.sample(self._rng)
        edited = Chem.RWMol(structure)
        for (index,) in self._sample_sites(structure, structure.GetSubstructMatches(pattern)):
            edited.GetAtomWithIdx(index).SetAtomicNum(element)
            edited.GetAtomWithIdx(index).SetNoImplicit(False)
        return edited

    def _fuse_ring(self, structure: Chem.Mol, _: Sequence[str]) -> Chem.Mol:
        bridge = Chem.MolFromSmiles(self._bridges.sample(self._rng))
        edges = structure.GetSubstructMatches(_AROMATIC_EDGE, uniquify=False)
        edited = Chem.RWMol(structure)
        for edge in self._sample_sites(structure, [e for e in edges if any(_is_open(structure, a, False) for a in e)]):
            _attach_block(edited, bridge, edge)
        return edited

    def _replace_ligand(self, structure: Chem.Mol, _: Sequence[str]) -> Chem.Mol:
        metals = find_metals(structure)
        if [structure.GetAtomWithIdx(metal).GetSymbol() for metal in metals] != ["Ir"]:
            raise SampleRejectedError
        ionic = Chem.RWMol(bind_ligands(structure))
        ionic.RemoveAtom(metals[0])
        ligands = sorted(Chem.MolToSmiles(ionic).split("."))
        if len(ligands) != 3:
            raise SampleRejectedError
        # The complex keeps two identical ligands and a third, which may equal them.
        main = max(ligands, key=ligands.count)
        third = min(ligands, key=ligands.count)
        if self._rng.random() < 0.5:
            third = self._ligands["ancillary"].sample(self._rng)
        else:
            is_homoleptic, main = main == third, self._ligands["main"].sample(self._rng)
            third = main if is_homoleptic else third
        return Chem.MolFromSmiles(from_ligands([main, main, third]).smiles)

    def _sample_group(self, donor_smiles: Sequence[str]) -> Chem.Mol:
        """Return a group with one `*`: a substituent, an aromatic fragment, a listed donor, or a part of a molecule."""
        rng, variate = self._rng, self._rng.random()
        if donor_smiles and variate < 0.25:
            donor = Chem.RWMol(Chem.MolFromSmiles(rng.choice(donor_smiles)))
            (anchor, _), atoms = WeightedSampler([(item, len(item[1])) for item in _find_groups(donor).items()]).sample(
                rng
            )
            donor.ReplaceAtom(anchor, Chem.Atom(0))
            for atom in sorted(set(range(donor.GetNumAtoms())) - {anchor, *atoms}, reverse=True):
                donor.RemoveAtom(atom)
            return donor.GetMol()
        if variate < 0.5:
            return Chem.MolFromSmiles(self._extra_groups.sample(rng))
        group = self._fragments.sample_pendant_group(6 if variate < 0.78 else _MAX_GROUP_ATOM_COUNT, rng)
        return Chem.MolFromSmiles("*" + group.write(SmilesWriter(rng)))

    def _sample_sites(self, structure: Chem.Mol, sites: Sequence[Site]) -> list[Site]:
        """Return one of `sites`, usually with those of its symmetry-equivalent sites that are not adjacent."""
        ranks = list(Chem.CanonicalRankAtoms(structure, breakTies=False, includeChirality=False))
        classes = defaultdict(list)
        for site in sites:
            classes[tuple(ranks[atom] for atom in site)].append(site)
        if not classes:
            raise SampleRejectedError
        equivalent_sites = self._rng.choice(list(classes.values()))
        self._rng.shuffle(equivalent_sites)
        if len(equivalent_sites) > _MAX_EQUIVALENT_SITE_COUNT or self._rng.random() > _SYMMETRIC_PROBABILITY:
            return equivalent_sites[:1]
        distances = Chem.GetDistanceMatrix(structure)
        selected: list[Site] = []
        for site in equivalent_sites:
            if all(distances[a, b] > 1 for other in selected for a in other for b in site):
                selected.append(site)
        return selected


def _keep_edge_bridge(structure: Chem.Mol, role: str) -> str:
    """Return the SMILES of a bridge that closes its ring on one edge, and an empty string for any other ring row."""
    dummies = [atom.GetIdx() for atom in structure.GetAtoms() if atom.GetAtomicNum() == 0]
    is_edge_bridge = dummies and role == f"closes {len(Chem.GetShortestPath(structure, *dummies))}"
    return Chem.MolToSmiles(structure) if is_edge_bridge else ""


def _cap_ligand(structure: Chem.Mol, _role: str) -> str:
    return Chem.MolToSmiles(structure).replace("*", "[H]")


def _is_open(structure: Chem.Mol, index: int, is_small_group: bool) -> bool:
    """Return whether the aromatic CH `index` can take a group: it is not between two substituents, nor in a bay."""
    branched = [atom for atom in structure.GetAtomWithIdx(index).GetNeighbors() if atom.GetDegree() > 2]
    if is_small_group or len(branched) > 1:
        return len(branched) < 2
    rings = structure.GetRingInfo()
    is_in_bay = any(
        other.GetDegree() > 2 and not rings.AreAtomsInSameRing(index, other.GetIdx())
        for atom in branched
        if rings.NumAtomRings(atom.GetIdx()) > 1
        for other in atom.GetNeighbors()
    )
    return not is_in_bay


def _find_groups(structure: Chem.Mol) -> dict[Site, list[int]]:
    """Return the atoms of each group on an aromatic carbon that is at most 60% of `structure`, by (anchor, root)."""
    distances = Chem.GetDistanceMatrix(structure)
    metals = find_metals(structure)
    groups: dict[Site, list[int]] = {}
    for anchor, root in structure.GetSubstructMatches(_GROUP_BOND, uniquify=False):
        is_in_group = distances[root] < distances[anchor]
        # RDKit's rings exclude dative bonds, so a bond in a chelate ring also matches.
        is_in_chelate = any(
            len({is_in_group[donor.GetIdx()] for donor in structure.GetAtomWithIdx(metal).GetNeighbors()}) > 1
            for metal in metals
        )
        if is_in_group.mean() <= 0.6 and not is_in_chelate and not is_in_group[metals].any():
            groups[anchor, root] = is_in_group.nonzero()[0].tolist()
    return groups


def _attach_block(structure: Chem.RWMol, block: Chem.Mol, anchors: Site) -> None:
    """Add `block` to `structure`, with each of its `*` replaced by one of `anchors`. Existing indices are kept."""
    offset = structure.GetNumAtoms()
    structure.InsertMol(block)
    dummies = [atom for atom in block.GetAtoms() if atom.GetAtomicNum() == 0]
    for dummy, anchor in zip(dummies, anchors, strict=True):
        root = dummy.GetNeighbors()[0].GetIdx() + offset
        structure.AddBond(anchor, root, Chem.BondType.SINGLE)
        for bond in structure.GetAtomWithIdx(root).GetBonds():
            if dummy.GetIdx() + offset in (atoms := list(bond.GetStereoAtoms())):
                bond.SetStereoAtoms(*(anchor if atom == dummy.GetIdx() + offset else atom for atom in atoms))
    for dummy in reversed(dummies):
        structure.RemoveAtom(dummy.GetIdx() + offset)
