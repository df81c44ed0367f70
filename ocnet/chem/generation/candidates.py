"""The molecule at each index of the sequence that the settings define. Each index has its own random stream."""

from functools import lru_cache
from random import Random
from typing import NamedTuple

from rdkit import Chem
from rdkit.Chem import Descriptors

from ocnet.chem.generation.assembled import AssembledBuilder
from ocnet.chem.generation.building_blocks import SampleRejectedError
from ocnet.chem.generation.fragments import FragmentLibrary
from ocnet.chem.generation.fused import FusedBuilder
from ocnet.chem.generation.iridium import IridiumBuilder
from ocnet.chem.generation.settings import FAMILIES, GenerationSettings
from ocnet.chem.generation.templates import SmilesWriter
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError

_Builders = dict[str, FusedBuilder | AssembledBuilder | IridiumBuilder]

# Validation has the lower limit, so that settings that pass it do not fail during a run.
_MAX_ATTEMPT_COUNT, _MAX_VALIDATION_ATTEMPT_COUNT = 1_000_000, 10_000


class GeneratedMolecule(NamedTuple):
    """One row of the table of `ocnet generate`; the field names are its columns."""

    smiles: str  # standard, so that `Molecule(smiles)` is valid
    family: str
    heavy_atoms: int
    mol_weight: float


def generate_candidates(settings: GenerationSettings, start: int, stop: int) -> list[GeneratedMolecule]:
    """Return the molecules of `settings` at the indices `range(start, stop)`, duplicates included."""
    builders = _create_builders(*settings.read_lists())
    return [_generate_candidate(settings, builders, index) for index in range(start, stop)]


def validate_generation_settings(settings: GenerationSettings) -> None:
    """Raise InputError if a list of `settings` is invalid, or a family has no molecule in the size range."""
    builders = _create_builders(*settings.read_lists())
    for family, weight in zip(FAMILIES, settings.family_weights, strict=True):
        if weight:
            _sample_smiles(settings, builders, family, Random(0), _MAX_VALIDATION_ATTEMPT_COUNT)


@lru_cache(maxsize=2)
def _create_builders(rings_csv: str, fragments_csv: str, ligands_csv: str) -> _Builders:
    fragments = FragmentLibrary(fragments_csv)
    return {
        "fused": FusedBuilder(rings_csv, fragments),
        "assembled": AssembledBuilder(fragments),
        "iridium": IridiumBuilder(ligands_csv, fragments),
    }


def _generate_candidate(settings: GenerationSettings, builders: _Builders, index: int) -> GeneratedMolecule:
    rng = Random(f"{settings.seed}/{index}")
    (family,) = rng.choices(FAMILIES, settings.family_weights)
    text, needs_standardization = _sample_smiles(settings, builders, family, rng, _MAX_ATTEMPT_COUNT)
    structure = Chem.MolFromSmiles(text)
    smiles = parse_smiles(text).smiles if needs_standardization else Chem.MolToSmiles(structure)
    mol_weight = Descriptors.MolWt(structure)
    return GeneratedMolecule(smiles, family, structure.GetNumHeavyAtoms(), round(mol_weight, 3))


def _sample_smiles(
    settings: GenerationSettings, builders: _Builders, family: str, rng: Random, max_attempt_count: int
) -> tuple[str, bool]:
    """Return a SMILES of `family` by rejection sampling, and whether it needs standardization."""
    lower, upper = settings.min_heavy_atoms, settings.max_heavy_atoms
    for _ in range(max_attempt_count):
        writer = SmilesWriter(rng)
        try:
            return builders[family].build(writer, lower, rng.randint(lower, upper)), writer.needs_standardization
        except SampleRejectedError:
            continue
    raise InputError(
        f"The lists give no {family} molecules of {lower} to {upper} heavy atoms. "
        f"Widen that range, or set `{family}_share` to 0."
    )
