import numpy as np
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import from_geometry, parse_smiles
from ocnet.film.state import Film, Species
from ocnet.learn.features.dimers import featurize_dimer
from ocnet.learn.features.molecules import featurize_molecule
from ocnet.quantum.couplings.settings import FAST_METHOD_PREFIX
from ocnet.quantum.labels import LabelSettings, label
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.samples import decode_samples
from ocplatform.lake.tables.films import DIMERS, FILMS, encode_film
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES, encode_geometry
from ocplatform.lake.tables.transport import COUPLINGS
from ocplatform.stages.features import FeaturesStage
from ocplatform.stages.trial import try_step


def assert_samples_equal(rows, expected):
    for name, array in vars(decode_samples(rows.to_arrow())).items():
        assert array == pytest.approx(getattr(expected, name), abs=2e-3, nan_ok=True), name


def test_features_of_stored_label_match_prediction_inputs(lake):
    molecule = parse_smiles("C[n+]1ccccc1")
    result = label(molecule, LabelSettings("fast"))
    atom_columns = {f"atom_{name}": values for name, values in result.atom_properties.items()}
    ids = [{"molecule_id": molecule.id, "structure_id": name, "method": name} for name in ("gfn2-xtb", "b3lyp/6-31g*")]
    LakeWriter(lake).add(
        {
            MOLECULES: [{"molecule_id": molecule.id, "smiles": molecule.smiles}],
            STRUCTURES: [row | encode_geometry(result.geometry) for row in ids],
            LABELS: [row | result.properties | atom_columns | {"hole_reorg_ev": 0.25} for row in ids],
        }
    )
    try_step(stage := FeaturesStage(hydrogens=True), lake)

    rows = lake.query("FROM features")
    assert rows["method", "atoms"].rows() == [("gfn2-xtb", 15)]
    assert rows["targets"][0].to_list() == pytest.approx([np.nan, np.nan, 0.25, np.nan], nan_ok=True)
    assert_samples_equal(rows, featurize_molecule(molecule, stage.feature_spec))


def test_dimer_features_apply_lattice_shift_and_use_newest_couplings_once(lake):
    molecules = [parse_smiles("c1ccsc1"), parse_smiles("c1ccncc1")]
    thiophene, pyridine = (embed(molecule).positions_angstrom for molecule in molecules)
    species = tuple(Species.from_molecule(molecule, np.zeros(molecule.graph.GetNumAtoms())) for molecule in molecules)
    film = Film(species, np.array([1, 0]), np.vstack([pyridine, thiophene + 5]), 12 * np.eye(3))
    pair = {"film_id": "f", "first": 0, "second": 1, "shift_b": 0, "shift_c": 0}
    coupling = {"film_id": "f", "method": f"{FAST_METHOD_PREFIX}v10", "homo_mev": 100.0, "lumo_mev": 0.0}
    LakeWriter(lake).add(
        {
            FILMS: [{"film_id": "f"} | encode_film(film)],
            DIMERS: [pair | {"dimer_id": "inside", "shift_a": 0}, pair | {"dimer_id": "across", "shift_a": -1}],
            COUPLINGS: [coupling | {"dimer_id": name} for name in ("inside", "across")]
            + [coupling | {"dimer_id": "inside", "method": f"{FAST_METHOD_PREFIX}v9", "homo_mev": 1.0}],
        }
    )
    for select in ("SELECT dimer_id FROM dimers WHERE shift_a < 0", None):
        try_step(stage := FeaturesStage(kind="dimer", select=select), lake)

    rows = lake.query("FROM features ORDER BY source_id")
    assert rows["source_id", "targets"].rows() == [("across", [2, -2]), ("inside", [2, -2])]
    assert_samples_equal(
        rows[:1], featurize_dimer([*map(from_geometry, film.dimer(0, 1, (-1, 0, 0)))], stage.feature_spec)
    )
