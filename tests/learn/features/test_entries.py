import pytest
from rdkit import Chem
from rdkit.Chem.rdDistGeom import EmbedMolecule

from ocnet.errors import ItemError
from ocnet.io.entry import Entry
from ocnet.learn.features.entries import detect_sample_kind, featurize_entry
from ocnet.learn.features.spec import GRAPH_ONLY_SPEC, FeatureSpec


@pytest.fixture
def failing_engine(monkeypatch):
    def raise_convergence_error(molecule, start):
        raise ItemError("convergence", "the SCF did not converge")

    monkeypatch.setattr("ocnet.learn.features.molecules.compute_fast_label", raise_convergence_error)


def test_featurize_entry_falls_back_to_graph_with_note(failing_engine):
    featurized = featurize_entry(Entry("c1ccccc1"), [FeatureSpec(), GRAPH_ONLY_SPEC])
    assert "SCF did not converge" in featurized.note
    assert featurized.samples[FeatureSpec()].to_bytes() == featurized.samples[GRAPH_ONLY_SPEC].to_bytes()


def test_featurize_entry_fails_if_encoder_needs_positions(failing_engine):
    with pytest.raises(ItemError, match="SCF did not converge"):
        featurize_entry(Entry("c1ccccc1"), [FeatureSpec(hydrogens=True)])


def build_fragment_entry(smiles):
    """Return an SDF record with the fragments of `smiles` 8 Å apart."""
    combined = Chem.Mol()
    for index, fragment in enumerate(smiles.split(".")):
        graph = Chem.AddHs(Chem.MolFromSmiles(fragment))
        EmbedMolecule(graph, randomSeed=0)
        graph.GetConformer().SetPositions(graph.GetConformer().GetPositions() + 8 / 3**0.5 * index)
        combined = Chem.CombineMols(combined, graph) if index else graph
    return Entry(molblock=Chem.MolToMolBlock(combined))


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("c1ccsc1.c1ccsc1", "dimer"),
        ("c1ccsc1.N#CC=CC#N", "dimer"),
        ("C[n+]1ccccc1.[I-]", "molecule"),
        ("C[n+]1ccccc1.[O-]c1ccccc1", "molecule"),
        ("Nc1ccccc1.Cl", "molecule"),
        ("c1ccsc1.CC(C)=O", "molecule"),
    ],
)
def test_detect_sample_kind_distinguishes_dimers_from_salts_and_solvates(smiles, expected):
    assert detect_sample_kind([build_fragment_entry(smiles)]) == expected
