import numpy as np
import pytest

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError
from ocnet.learn.features.conditions import append_condition_features
from ocnet.learn.features.fingerprints import Fingerprints
from ocnet.learn.features.molecules import featurize_molecule
from ocnet.learn.features.spec import ATOM_TYPES, GRAPH_ONLY_SPEC, SOLVENT_FEATURES, FeatureSpec
from ocnet.model.samples import SOLVENT, Samples

IRPPY = "c1ccc2c(c1)-c1cccc[n]1->[Ir]213(<-[n]2ccccc2-c2ccccc12)<-[n]1ccccc1-c1ccccc31"


def featurize_smiles(smiles, spec=GRAPH_ONLY_SPEC):
    return featurize_molecule(parse_smiles(smiles), spec)


def compute_features(smiles):
    return dict(zip(GRAPH_ONLY_SPEC.columns.features, featurize_smiles(smiles).features[0], strict=True))


def build_benzene_solutions(solvents):
    solutes = featurize_smiles("c1ccccc1").take(np.zeros(len(solvents), int))
    samples = append_condition_features(solutes, GRAPH_ONLY_SPEC, solvents, np.full((len(solvents), 1), 7.0))
    extra_features = samples.features[:, len(GRAPH_ONLY_SPEC.columns.features) :]
    return samples, dict(zip((*SOLVENT_FEATURES, "user_column"), extra_features.T, strict=True))


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [("c1ccccc1", 6), ("c1ccncc1", 6), ("c1cc[nH]c1", 6), ("c1ccsc1", 6), ("Nc1ccccc1", 8), ("N#Cc1ccccc1", 8),
     ("[O-]c1ccccc1", 8), ("C[n+]1ccccc1", 6), ("CB(C)c1ccccc1", 6), ("CCCCO", 0), (IRPPY, 36)],
)  # fmt: skip
def test_featurize_molecule_counts_pi_electrons(smiles, expected):
    # The category is 0 outside the π system, and otherwise 1 + the electron count.
    categories = featurize_smiles(smiles).atom_types[:, list(ATOM_TYPES).index("pi_electrons")]
    assert np.sum(categories[categories > 0] - 1) == expected


def test_huckel_features_match_benzene_levels_and_acene_trend():
    benzene = compute_features("c1ccccc1")
    assert (benzene["huckel_homo"], benzene["huckel_lumo"]) == pytest.approx((-1, 1))
    assert len(np.unique(featurize_smiles("c1ccccc1").atom_types, axis=0)) == 1  # Degenerate orbitals are averaged.
    gaps = [compute_features(acene)["huckel_gap"] for acene in ("c1ccccc1", "c1ccc2ccccc2c1", "c1ccc2cc3ccccc3cc2c1")]
    assert gaps[0] > gaps[1] > gaps[2]


def test_solution_features_match_paper_definitions():
    features = compute_features("CCOc1ccc(cc1)N1CCCC1")
    assert (features["n_o_fraction"], features["aromatic_fraction"]) == pytest.approx((2 / 14, 6 / 14))
    counts = np.expm1([features[name] for name in ("rotatable_bonds", "aliphatic_rings", "aromatic_rings")])
    assert counts == pytest.approx([3, 1, 1])


@pytest.mark.parametrize(
    "smiles", ["C", "O", "C1CC1", "FS(F)(F)(F)(F)F", "[NH4+]", "[2H]C([2H])=O", "C1CCCCCCCCCCC1", IRPPY]
)
def test_atom_types_stay_within_category_counts(smiles):
    atom_types = featurize_smiles(smiles).atom_types
    assert np.all((atom_types >= 0) & (atom_types < list(ATOM_TYPES.values())))


def test_graph_sample_equals_xtb_sample_without_computed_inputs():
    sample = featurize_smiles("Nc1ccccc1C=O", FeatureSpec())
    assert np.isfinite(sample.molecule_values).all() and np.isfinite(sample.atom_values).all()
    assert sample.without_computed().to_bytes() == featurize_smiles("O=Cc1ccccc1N").to_bytes()


def test_explicit_hydrogens_are_bonded_to_their_heavy_atoms():
    methanol = featurize_smiles("CO", FeatureSpec(inputs="geometry", hydrogens=True))
    lengths_angstrom = np.linalg.norm(np.subtract(*methanol.positions_angstrom[methanol.bonds.T]), axis=1)
    assert len(methanol.elements) == 6 and len(lengths_angstrom) == 5 and lengths_angstrom.max() < 1.5


def test_fingerprints_count_repeats_and_ignore_solvent_and_batch():
    alkanes = Samples.concatenate([featurize_smiles(smiles) for smiles in ("CCCCCCCC", "CCCCCCCCC", "CCCCCCCC")])
    solutions = append_condition_features(alkanes, GRAPH_ONLY_SPEC, ["O", "gas", "ClCCl"], np.empty((3, 0)))
    fingerprints = Fingerprints.from_samples(solutions)
    octane, nonane, octane_again = map(set, np.split(fingerprints.bits, np.cumsum(fingerprints.counts)[:-1]))
    assert octane == octane_again == set(Fingerprints.from_samples(featurize_smiles("CCCCCCCC")).bits)
    assert octane < nonane


def test_append_condition_features_adds_solvent_atoms_and_descriptors():
    samples, features = build_benzene_solutions(["CO", "film", None])
    assert samples.atom_counts.tolist() == [8, 6, 6] and np.sum(samples.parts == SOLVENT) == 2
    np.testing.assert_allclose(features["solvent_polarity"], [55.4, np.nan, np.nan])
    np.testing.assert_array_equal(features["film"], [0, 1, np.nan])
    np.testing.assert_array_equal(features["user_column"], [7, 7, 7])


def test_append_condition_features_weights_mixture_by_volume():
    samples, features = build_benzene_solutions(["O:0.9;C1CCOC1:0.1", "C1CCOC1:0.75;O:0.25"])
    np.testing.assert_allclose(features["solvent_polarity"], [0.9 * 63.1 + 0.1 * 37.4, 0.25 * 63.1 + 0.75 * 37.4])
    assert samples.atom_counts.tolist() == [6 + 1, 6 + 5]


def test_feature_spec_name_round_trips_and_rejects_other_version():
    spec = FeatureSpec("dimer", "geometry", hydrogens=True)
    assert spec.name == "dimer-geometry-hydrogens-v1" and FeatureSpec.from_name(spec.name) == spec
    with pytest.raises(InputError, match="v0"):
        FeatureSpec.from_name("molecule-xtb-v0")
