"""The sample of a pair of molecules. Every feature is invariant to the order of the two."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.learn.features.molecules import build_sample
from ocnet.learn.features.spec import FILM_DIMER, FeatureSpec
from ocnet.model.samples import MOLECULE, PARTNER, Samples
from ocnet.quantum.couplings.projection import PairCoupling

# Symmetry can make a coupling or an overlap zero, so each logarithm needs an offset or a floor.
_INPUT_OFFSET_MEV, _INPUT_OFFSET_OVERLAP = 0.1, 1e-5
_MIN_TARGET_MEV = 0.01


def featurize_dimer(
    monomers: Sequence[tuple[Molecule, Geometry]], spec: FeatureSpec, fast_coupling: PairCoupling | None = None
) -> Samples:
    """Return the sample of a dimer.

    Args:
        monomers: Both molecules, each with its geometry in the atom order of its graph.
        spec: The features to compute.
        fast_coupling: The pair's tight-binding coupling. It is computed if `spec` needs it and it is None.
    """
    first, second = (geometry for _, geometry in monomers)
    graphs = Samples.concatenate([_build_graph_sample(molecule.smiles, spec) for molecule, _ in monomers])
    coupling_features = np.full(len(FILM_DIMER), np.nan)
    if spec.inputs == "xtb":
        coupling_features = _compute_coupling_features(first, second, fast_coupling)
    atom_counts = graphs.atom_counts
    return Samples.one(
        graphs.elements,
        np.vstack([first.positions_angstrom[: atom_counts[0]], second.positions_angstrom[: atom_counts[1]]]),
        parts=np.repeat([MOLECULE, PARTNER], atom_counts),
        atom_types=graphs.atom_types,
        bonds=graphs.bonds + np.repeat([0, atom_counts[0]], graphs.bond_counts)[:, None],
        bond_types=graphs.bond_types,
        molecule_values=coupling_features,
        features=_compute_packing_features(first, second),
    )


def compute_log_coupling_targets(homo_mev: float, lumo_mev: float) -> list[float]:
    """Return a dimer's pretraining targets: log₁₀ of `homo_mev` and `lumo_mev`, each floored at 0.01 meV."""
    return [math.log10(max(coupling_mev, _MIN_TARGET_MEV)) for coupling_mev in (homo_mev, lumo_mev)]


@lru_cache(maxsize=64)  # All pairs of a film consist of the same few molecules.
def _build_graph_sample(smiles: str, spec: FeatureSpec) -> Samples:
    return build_sample(Molecule(smiles), spec)


def _compute_packing_features(first: Geometry, second: Geometry) -> list[float]:
    """Return the centroid distance, the angle between the normals, and each normal's angle to the centroid axis."""
    (first_centroid, first_normal), (second_centroid, second_normal) = _fit_plane(first), _fit_plane(second)
    separation = second_centroid - first_centroid
    distance_angstrom = float(np.linalg.norm(separation))
    axis = np.outer(separation, separation) / max(distance_angstrom**2, 1e-12)
    tilts_degrees = sorted(_compute_angle_degrees(normal, axis) for normal in (first_normal, second_normal))
    return [distance_angstrom, _compute_angle_degrees(first_normal, second_normal), *tilts_degrees]


def _fit_plane(geometry: Geometry) -> tuple[Array, Array]:
    """Return the centroid of the heavy atoms, and the projector on the normal of their plane.

    The normal of a linear or spherical molecule is degenerate, so the projector is a weighted mean over the
    principal axes that favors those of least variance.
    """
    positions = geometry.positions_angstrom[geometry.atomic_numbers > 1]
    centroid = positions.mean(axis=0)
    variances, axes = np.linalg.eigh((positions - centroid).T @ (positions - centroid) / len(positions))
    weights = 1 / (variances + 0.01) ** 2
    return centroid, axes * (weights / weights.sum()) @ axes.T


def _compute_angle_degrees(first_projector: Array, second_projector: Array) -> float:
    """Return the angle, from 0 to 90, between the directions of two projectors."""
    return float(np.degrees(np.arccos(np.sqrt(np.clip(np.sum(first_projector * second_projector), 0, 1)))))


def _compute_coupling_features(first: Geometry, second: Geometry, fast_coupling: PairCoupling | None) -> Array:
    """Return the logarithms of the tight-binding couplings and overlaps."""
    from ocnet.quantum.couplings.fast import compute_fast_coupling  # Loads the engine.

    values = (fast_coupling or compute_fast_coupling(first, second)).to_columns()
    return np.log(
        [values[name] + (_INPUT_OFFSET_MEV if name.endswith("_mev") else _INPUT_OFFSET_OVERLAP) for name in FILM_DIMER]
    )
