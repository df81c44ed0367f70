"""The fragment library, and the groups that are sampled from it: side chains, substituents and aromatic end groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from rdkit import Chem

from ocnet.chem.generation.building_blocks import SampleRejectedError, parse_building_blocks
from ocnet.chem.generation.templates import (
    CHAIN,
    HYDROGEN,
    LINK,
    SUBSTITUENT,
    SmilesTemplate,
    SmilesWriter,
    needs_standardization,
    replace_sites_with_slots,
)

CORE_ENTRY = -1  # the entry of a core, which has no parent

_ROLES = ("donor", "acceptor", "bridge", "spacer", "chain", "substituent")
_SUBSTITUTION_PROBABILITY = 0.55


@dataclass(frozen=True)
class Fragment:
    """One row of the fragment list."""

    role: str
    heavy_atom_count: int
    site_counts: list[int]  # indexed by LINK, CHAIN and SUBSTITUENT
    # For each link, the template rooted there and the kinds of its other sites. The last entry has all sites.
    entries: list[tuple[SmilesTemplate, list[int]]]


class FragmentGroup(NamedTuple):
    """A fragment that is attached through one link, with the groups at its other sites."""

    fragment: Fragment
    entry: int
    chain: FragmentGroup | None
    substituent: FragmentGroup | None
    linked: Sequence[FragmentGroup]  # links beyond these are capped with hydrogen
    heavy_atom_count: int

    def write(self, writer: SmilesWriter) -> str:
        """Return the SMILES of the group, with ring-closure labels from `writer`."""
        template, kinds = self.fragment.entries[self.entry]
        linked = iter(self.linked)
        groups = [
            next(linked, None) if kind == LINK else self.chain if kind == CHAIN else self.substituent for kind in kinds
        ]
        return template.fill(writer, [group.write(writer) if group else HYDROGEN for group in groups])

    def with_links(self, groups: Sequence[FragmentGroup]) -> FragmentGroup:
        """Return a copy with `groups` at its links."""
        return FragmentGroup(*self[:4], groups, self.heavy_atom_count + sum(group.heavy_atom_count for group in groups))


class FragmentLibrary:
    """The samplers of a fragment list, by role."""

    def __init__(self, text: str) -> None:
        self.samplers = parse_building_blocks("fragments", text, _ROLES, _build_fragment)
        self.aromatic = self.samplers["donor"] + self.samplers["acceptor"] + self.samplers["bridge"]

    def sample_substituents(self, fragment: Fragment, rng: Random, chain: FragmentGroup | None = None) -> FragmentGroup:
        """Sample the entry link of `fragment`, its side chain unless `chain` is given, and optionally a substituent."""
        _, chain_count, substituent_count = fragment.site_counts
        atom_count, substituent = fragment.heavy_atom_count, None
        if chain_count:
            chain = chain or self.sample_small_group("chain", rng)
            atom_count += chain_count * chain.heavy_atom_count
        if substituent_count and self.samplers["substituent"] and rng.random() < _SUBSTITUTION_PROBABILITY:
            substituent = self.sample_small_group("substituent", rng)
            atom_count += substituent_count * substituent.heavy_atom_count
        return FragmentGroup(
            fragment, int(rng.random() * fragment.site_counts[LINK]), chain, substituent, (), atom_count
        )

    def sample_small_group(self, role: str, rng: Random) -> FragmentGroup:
        """Sample a fragment whose `role` is "chain", "substituent" or "spacer"."""
        fragment = self.samplers[role].sample(rng)
        return FragmentGroup(fragment, 0, None, None, (), fragment.heavy_atom_count)

    def sample_pendant_group(self, atom_budget: int, rng: Random) -> FragmentGroup:
        """Sample a group of at most `atom_budget` heavy atoms. Aromatic groups become more probable with the budget."""
        for _ in range(6):
            if rng.random() < (atom_budget - 4) / 9 and self.aromatic:
                group = self.sample_substituents(self.aromatic.sample(rng), rng)
            else:
                group = self.sample_small_group("chain" if rng.random() < 0.25 else "substituent", rng)
            if group.heavy_atom_count <= atom_budget:
                return group
        raise SampleRejectedError


def _build_fragment(structure: Chem.Mol, role: str) -> Fragment:
    sites = [atom for atom in structure.GetAtoms() if atom.GetAtomicNum() == 0]
    kinds = [atom.GetAtomMapNum() for atom in sites]
    if max(kinds, default=0) > SUBSTITUENT or LINK not in kinds:
        raise ValueError("a fragment needs a link *, and its other sites must be *, [*:1] or [*:2]")
    if role in ("chain", "substituent", "spacer") and kinds != [LINK] * (1 + (role == "spacer")):
        raise ValueError("a chain or a substituent has one *, a spacer has two, and neither has other sites")
    if Chem.GetFormalCharge(structure):
        raise ValueError("a fragment must be neutral")
    if all(atom.GetAtomicNum() == 0 for atom in structure.GetAtoms()):
        raise ValueError("the fragment has no atoms")
    is_ambiguous = needs_standardization(Chem.MolToSmiles(structure))
    links = [site for site in sites if site.GetAtomMapNum() == LINK]
    entries = []
    for root in [*links, links[0].GetNeighbors()[0]]:
        smiles = Chem.MolToSmiles(structure, rootedAtAtom=root.GetIdx())
        text, label_count, remaining = replace_sites_with_slots(smiles.removeprefix("*").removeprefix("[*]"))
        entries.append((SmilesTemplate(text, label_count, is_ambiguous), remaining))
    heavy_atom_count = sum(atom.GetAtomicNum() > 1 for atom in structure.GetAtoms())
    return Fragment(role, heavy_atom_count, [kinds.count(kind) for kind in (LINK, CHAIN, SUBSTITUENT)], entries)
