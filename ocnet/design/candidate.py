"""A candidate molecule, and the representations that the search and the surrogate use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
from rdkit.Chem.Scaffolds import MurckoScaffold
from rdkit.Contrib.SA_Score import sascorer

from ocnet.arrays import Array
from ocnet.chem.molecule import Molecule
from ocnet.learn.features.graph_descriptors import compute_graph_features

Fingerprints = NDArray[np.uint64]  # (candidates, words)

_FINGERPRINT_GENERATOR = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=4096, countSimulation=True)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A molecule in standard form. `edit_count` is the number of edits since a lead or a generated molecule."""

    smiles: str
    fingerprint: Fingerprints  # Morgan counts of radius 2, as packed bits
    sa_score: float
    scaffold: str  # Bemis–Murcko
    parent_smiles: str | None = None
    edit_count: int = 0

    @classmethod
    def from_smiles(cls, smiles: str, parent: Candidate | None = None) -> Self:
        """Build the candidate of the standard `smiles`, which is one edit away from `parent` if that is given."""
        structure = Chem.MolFromSmiles(smiles)
        return cls(
            smiles,
            np.packbits(_FINGERPRINT_GENERATOR.GetFingerprintAsNumPy(structure)).view(np.uint64),
            round(sascorer.calculateScore(structure), 2),
            Chem.MolToSmiles(MurckoScaffold.GetScaffoldForMol(structure), isomericSmiles=False),
            parent.smiles if parent else None,
            parent.edit_count + 1 if parent else 0,
        )

    @cached_property
    def descriptors(self) -> dict[str, float]:
        """Topological, Hückel and physicochemical descriptors. The Hückel ones are absent without a π system."""
        molecule = Molecule(self.smiles)
        return compute_graph_features(molecule).descriptors | {
            "sa_score": self.sa_score,
            "log_p": rdMolDescriptors.CalcCrippenDescriptors(molecule.graph)[0],
            "polar_area": np.log1p(rdMolDescriptors.CalcTPSA(molecule.graph)),
        }


def stack_fingerprints(candidates: Sequence[Candidate]) -> Fingerprints:
    """Return the fingerprints of the non-empty `candidates` as one array."""
    return np.stack([candidate.fingerprint for candidate in candidates])


def compute_similarities(first: Fingerprints, second: Fingerprints) -> Array:
    """Return the (`first`, `second`) Tanimoto similarities. It loops over `first`, so pass the shorter one there."""
    shared = np.array([np.bitwise_count(second & row).sum(axis=1, dtype=np.int32) for row in first])
    first_counts, second_counts = (np.bitwise_count(bits).sum(axis=1, dtype=np.int32) for bits in (first, second))
    return shared / (first_counts[:, None] + second_counts - shared)
