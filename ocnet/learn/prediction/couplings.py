"""The `model` level of couplings: a shipped model predicts the ratio of the DFT to the tight-binding coupling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import from_geometry
from ocnet.learn.features.dimers import featurize_dimer
from ocnet.learn.prediction.predictor import Predictor, load_predictor
from ocnet.model.samples import Samples
from ocnet.quantum.couplings.projection import Coupling, PairCoupling

# Regularizes the ratio where a coupling passes through zero.
_OFFSET_MEV = 1.0


def compute_correction_factor(dft_mev: Array, fast_mev: Array) -> Array:
    """Return the model's target: the regularized ratio of `dft_mev` to `fast_mev`."""
    return (dft_mev + _OFFSET_MEV) / (fast_mev + _OFFSET_MEV)


def apply_learned_correction(
    fast_couplings: Sequence[PairCoupling],
    molecules: Mapping[int, Geometry],
    first: IntArray,
    second: IntArray,
    offsets_angstrom: Array,
) -> list[PairCoupling]:
    """Multiply each pair's couplings by the predicted correction factors.

    Args:
        fast_couplings: Each pair's tight-binding couplings.
        molecules: The geometries, by molecule index.
        first: Each pair's first molecule index.
        second: Each pair's second molecule index.
        offsets_angstrom: (pairs, 3) the translation of each second molecule.
    """
    if not fast_couplings:
        return []
    predictor, samples = _load_coupling_predictor(), []
    monomers = {index: from_geometry(geometry) for index, geometry in molecules.items()}
    pairs = zip(fast_couplings, first.tolist(), second.tolist(), offsets_angstrom, strict=True)
    for coupling, first_index, second_index, offset in pairs:
        partner, geometry = monomers[second_index]
        translated = partner, geometry.with_positions(geometry.positions_angstrom + offset)
        samples.append(featurize_dimer([monomers[first_index], translated], predictor.metadata.feature_spec, coupling))
    factors = predictor.predict(Samples.concatenate(samples)).values
    return [
        PairCoupling(_scale_coupling(coupling.homo, homo_factor), _scale_coupling(coupling.lumo, lumo_factor))
        for coupling, (homo_factor, lumo_factor) in zip(fast_couplings, factors.tolist(), strict=True)
    ]


def _scale_coupling(coupling: Coupling, factor: float) -> Coupling:
    # The offset is not added back, so that the coupling of a distant pair stays zero.
    return replace(coupling, effective_ev=factor * coupling.effective_ev, total_ev=factor * coupling.total_ev)


@cache
def _load_coupling_predictor() -> Predictor:
    return load_predictor("coupling")
