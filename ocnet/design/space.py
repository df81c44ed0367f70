"""The design space: the rules that a proposed molecule must satisfy, and the molecules that a search starts from."""

from functools import cache, lru_cache
from random import Random

from rdkit import Chem, rdBase

from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.materials import find_material, list_materials
from ocnet.chem.metals import find_metals
from ocnet.chem.molecule import parse_smiles
from ocnet.design.candidate import Candidate, compute_similarities, stack_fingerprints
from ocnet.design.settings import HEAVY_ATOM_LIMITS, DesignSettings
from ocnet.errors import InputError, ItemError

_MIN_HEAVY_ATOM_COUNT = 10
_LEAD_GROWTH_ATOM_COUNT = 24
_MAX_ANALOGUE_EDIT_COUNT, _MIN_LEAD_SIMILARITY = 3, 0.3
_MAX_SUBSTITUENT_TYPE_COUNT = 3
# A molecule may have no more matches of these than its parent.
_UNSTABLE_GROUPS = [
    Chem.MolFromSmarts(smarts)
    for smarts in (
        "[nX2]:[nX2;r6]",  # pyridazines
        "[F,Cl,Br,I,Si,Ge]-c:[nX2]",  # prone to nucleophilic substitution
        "[F,Cl,Br,I,O,S,NX3]-!@c:[o,nX3;r5]",
        "c1ccc2c[o,s,se,nX3]cc2c1",  # ortho-quinoid
        "c1ccc2cc3cc4ccccc4cc3cc2c1",  # tetracene and longer acenes
        "[D3;R]-!@c:c(-!@[D3;R]):c(-!@[D3;R])-,:[D3]",  # three adjacent ring substituents
        "[CX4;D4;H0]-!@c:c-!@[D3,D4]",  # tert-butyl or CF3 beside a branched group
        "[Br,I,Ge]",  # synthetic intermediates rather than materials
    )
]
_SUBSTITUENT_TYPES = [
    Chem.MolFromSmarts(smarts)
    for smarts in (
        *("aF", "aCl", "aBr", "aI", "aC#N", "aC(F)(F)F", "a-!@O", "a-!@[SX2]", "a-!@[Si,Ge]", "a-!@N[CX4]"),
        *("c[CH3]", "c-!@[CH2]", "aC([CH3])([CH3])[CH3]", "a-!@C(=O)[O,CH3]", "aC=C(C#N)C#N"),
    )
]


class DesignSpace:
    """The molecules that `settings` allow.

    Raises:
        InputError: A lead is invalid, or does not contain the core.
    """

    def __init__(self, settings: DesignSettings) -> None:
        self.settings = settings
        self.leads = [Candidate.from_smiles(_parse_lead(text)) for text in settings.leads]
        structures = [Chem.MolFromSmiles(lead.smiles) for lead in self.leads]
        self._cores = [_parse_core(settings.core)] if settings.core else list(map(_build_default_core, structures))
        for text, structure in zip(settings.leads, structures, strict=True):
            if not any(map(structure.HasSubstructMatch, self._cores)):
                raise InputError(f"The lead {text[:60]!r} does not contain `core` {settings.core!r}.")
        lead_limits = (structure.GetNumHeavyAtoms() + _LEAD_GROWTH_ATOM_COUNT for structure in structures)
        self._max_heavy_atom_count = min(max([settings.max_heavy_atoms, *lead_limits]), HEAVY_ATOM_LIMITS[1])

    def build_candidate(self, smiles: str, parent: Candidate | None = None) -> Candidate | None:
        """Return the candidate of the standard `smiles`, an edit of `parent`, or None if it violates a rule."""
        structure = Chem.MolFromSmiles(smiles)
        if (
            not (1 if self.leads else _MIN_HEAVY_ATOM_COUNT)
            <= structure.GetNumHeavyAtoms()
            <= self._max_heavy_atom_count
        ):
            return None
        if self.leads and not any(map(structure.HasSubstructMatch, self._cores)):
            return None
        limits = _count_liabilities(parent.smiles if parent else "C")
        if any(count > limit for count, limit in zip(_count_liabilities(smiles), limits, strict=True)):
            return None
        candidate = Candidate.from_smiles(smiles, parent)
        if self.leads:
            similarity = compute_similarities(candidate.fingerprint[None], stack_fingerprints(self.leads)).max()
            if similarity < _MIN_LEAD_SIMILARITY:
                return None
        return candidate if candidate.sa_score <= self.settings.max_sa_score else None

    def can_edit(self, candidate: Candidate) -> bool:
        """Return whether `candidate` may be a parent. An analogue is at most three edits from its lead."""
        return not self.leads or candidate.edit_count < _MAX_ANALOGUE_EDIT_COUNT

    def sample_starts(self, count: int, rng: Random) -> tuple[list[Candidate], list[Candidate]]:
        """Return up to `count` new molecules from the generator, and the known molecules: leads or named materials."""
        if self.leads:
            return [], self.leads
        max_count = self._max_heavy_atom_count
        settings = GenerationSettings(
            rng.getrandbits(48), _MIN_HEAVY_ATOM_COUNT, max_count, iridium_share=0.1 * (max_count >= 40)
        )
        generated = dict.fromkeys(row.smiles for row in generate_candidates(settings, 0, count))
        known = filter(None, map(self.build_candidate, _list_neutral_materials()))
        return list(filter(None, map(self.build_candidate, generated))), list(known)


@lru_cache(maxsize=4096)
def _count_liabilities(smiles: str) -> list[int]:
    """Return the matches of each unstable group, and then the substituent types in excess of the limit."""
    structure = Chem.MolFromSmiles(smiles)
    excess_count = max(sum(map(structure.HasSubstructMatch, _SUBSTITUENT_TYPES)) - _MAX_SUBSTITUENT_TYPE_COUNT, 0)
    return [*(len(structure.GetSubstructMatches(pattern)) for pattern in _UNSTABLE_GROUPS), excess_count]


@cache
def _list_neutral_materials() -> list[str]:
    organic = (
        smiles for _, smiles in list_materials() if "*" not in smiles and "->" not in smiles and "<-" not in smiles
    )
    return [smiles for smiles in organic if not Chem.GetFormalCharge(Chem.MolFromSmiles(smiles))]


def _parse_lead(text: str) -> str:
    try:
        return parse_smiles(text).smiles
    except ItemError as error:
        raise InputError(f"The lead {text[:60]!r} cannot be used: {error}.") from None


def _parse_core(text: str) -> Chem.Mol:
    """Parse `text` as a name or a SMILES, in which `*` is any atom, or else as a SMARTS."""
    material = find_material(text)
    with rdBase.BlockLogs():
        core = Chem.MolFromSmiles(material.smiles if material else text) or Chem.MolFromSmarts(text)
    if core is None or not core.GetNumAtoms():
        raise InputError(f"`core` must be a SMILES or a SMARTS; got {text[:60]!r}.")
    parameters = Chem.AdjustQueryParameters.NoAdjustments()
    parameters.makeDummiesQueries = True
    return Chem.AdjustQueryProperties(core, parameters)


def _build_default_core(lead: Chem.Mol) -> Chem.Mol:
    """Return a query for the metal of `lead`, or else for its largest fused ring system with any bond orders."""
    if metals := find_metals(lead):
        return Chem.MolFromSmarts(f"[#{lead.GetAtomWithIdx(metals[0]).GetAtomicNum()}]")
    skeleton = Chem.RWMol()
    for atom in lead.GetAtoms():
        skeleton.AddAtom(Chem.AtomFromSmarts("[#6,#7]" if atom.GetAtomicNum() == 6 else f"[#{atom.GetAtomicNum()}]"))
    for bond in lead.GetBonds():
        if bond.IsInRing():
            bond_count = skeleton.AddBond(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())
            skeleton.ReplaceBond(bond_count - 1, Chem.BondFromSmarts("@"))
    return max(Chem.GetMolFrags(skeleton, asMols=True, sanitizeFrags=False), key=Chem.Mol.GetNumAtoms)
