"""Octahedral iridium(III) complexes: three identical cyclometalating ligands, or two and a third."""

from dataclasses import dataclass, replace
from random import Random

from rdkit import Chem

from ocnet.chem.generation.building_blocks import SampleRejectedError, parse_building_blocks
from ocnet.chem.generation.fragments import FragmentGroup, FragmentLibrary
from ocnet.chem.generation.templates import (
    HYDROGEN,
    SmilesTemplate,
    SmilesWriter,
    needs_standardization,
    replace_sites_with_slots,
)
from ocnet.chem.standardization.complexes import find_chelating_pairs

_HOMOLEPTIC_PROBABILITY = 0.2
_THIRD_MAIN_PROBABILITY = 0.25
_FIRST_DONOR, _SECOND_DONOR = 8, 9  # atom-map numbers that mark the donors in the text
_PHENYLPYRIDINE = "c1{0}ccccc1-c1ccccn1->{1}"


@dataclass(frozen=True)
class Ligand:
    """One row of the ligand list."""

    template: SmilesTemplate  # its slots: the sites, then the labels of the two bonds to iridium
    site_count: int
    heavy_atom_count: int


class IridiumBuilder:
    """The builder of the `iridium` family."""

    def __init__(self, text: str, fragments: FragmentLibrary) -> None:
        self._samplers = parse_building_blocks("ligands", text, ("main", "ancillary"), _build_ligand)
        self._fragments = fragments

    def build(self, writer: SmilesWriter, min_atom_count: int, max_atom_count: int) -> str:
        """Return a SMILES with `min_atom_count` to `max_atom_count` heavy atoms, or raise SampleRejectedError."""
        rng = writer.rng
        main, variate = self._samplers["main"].sample(rng), rng.random()
        if variate < _HOMOLEPTIC_PROBABILITY:
            ligands = [(main, self._sample_groups(main, (max_atom_count - 1) // 3 - main.heavy_atom_count, rng))] * 3
        else:
            role = "main" if variate < _HOMOLEPTIC_PROBABILITY + _THIRD_MAIN_PROBABILITY else "ancillary"
            third = self._samplers[role].sample(rng)
            atom_budget = max_atom_count - 1 - 2 * main.heavy_atom_count - third.heavy_atom_count
            groups = self._sample_groups(main, atom_budget // 2, rng)
            ligands = [(main, groups)] * 2 + [
                (third, self._sample_groups(third, atom_budget - 2 * _count_heavy_atoms(groups), rng))
            ]
        if 1 + sum(ligand.heavy_atom_count + _count_heavy_atoms(groups) for ligand, groups in ligands) < min_atom_count:
            raise SampleRejectedError
        bonds = writer.allocate_labels(6)
        parts = ["[Ir]" + "".join(bonds)]
        for ligand, groups in ligands:
            slots = [group.write(writer) if group else HYDROGEN for group in groups]
            parts.append(ligand.template.fill(writer, [*slots, bonds.pop(), bonds.pop()]))
        return ".".join(parts)

    def _sample_groups(self, ligand: Ligand, atom_budget: int, rng: Random) -> list[FragmentGroup | None]:
        """Sample at most two groups, at sites that are not consecutive in the template."""
        if atom_budget < 0:
            raise SampleRejectedError
        groups: list[FragmentGroup | None] = [None] * ligand.site_count
        site = int(rng.random() * ligand.site_count)
        for _ in range(1 if ligand.site_count < 3 else 2):
            if ligand.site_count and atom_budget > 0 and rng.random() < 0.85:
                groups[site] = group = self._fragments.sample_pendant_group(atom_budget, rng)
                atom_budget, site = atom_budget - group.heavy_atom_count, (site + 2) % ligand.site_count
        return groups


def _count_heavy_atoms(groups: list[FragmentGroup | None]) -> int:
    return sum(group.heavy_atom_count for group in groups if group)


def _build_ligand(structure: Chem.Mol, role: str) -> Ligand:
    pair = next(iter(find_chelating_pairs(structure)), ())
    donors = sorted((structure.GetAtomWithIdx(index) for index in pair), key=Chem.Atom.GetFormalCharge)
    if [atom.GetFormalCharge() for atom in donors] != [-1, 0] or Chem.GetFormalCharge(structure) != -1:
        raise ValueError("a ligand needs one anionic and one neutral donor atom that can bind together, and charge -1")
    for atom in structure.GetAtoms():
        atom.SetAtomMapNum(0)
    donors[0].SetAtomMapNum(_FIRST_DONOR)
    donors[1].SetAtomMapNum(_SECOND_DONOR)
    text, label_count, sites = replace_sites_with_slots(Chem.MolToSmiles(structure, rootedAtAtom=donors[0].GetIdx()))
    first_bond = label_count + len(sites)
    text = text.replace(f"-:{_FIRST_DONOR}]", f"]{{{first_bond}}}")
    text = text.replace(f":{_SECOND_DONOR}]", f"]->{{{first_bond + 1}}}")
    template, writer = SmilesTemplate(text, label_count, False), SmilesWriter(Random())
    bonds = writer.allocate_labels(12)[6:]
    test_complex = ["[Ir]" + "".join(bonds), template.fill(writer, ["*"] * len(sites) + bonds[:2])]
    test_complex += [_PHENYLPYRIDINE.format(*bonds[2:4]), _PHENYLPYRIDINE.format(*bonds[4:])]
    template = replace(template, needs_standardization=needs_standardization(".".join(test_complex)))
    return Ligand(template, len(sites), sum(atom.GetAtomicNum() > 1 for atom in structure.GetAtoms()))
