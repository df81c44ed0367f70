import pytest
from scipy.spatial.distance import cdist

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.tables.films import film_from_row
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.stages.dimers import DimersStage
from ocplatform.stages.films import FilmsStage
from ocplatform.stages.trial import try_step


def test_films_and_dimers_round_trip_through_lake(lake):
    host = parse_smiles("c1ccsc1")
    LakeWriter(lake).add({MOLECULES: [{"molecule_id": host.id, "smiles": host.smiles}]})
    step = FilmsStage(molecules=30, duration_ps=5, seed=3, replicas=2, dopant="Clc1ccccc1", dopant_percent=25)
    for stage in (step, DimersStage(), step):
        try_step(stage, lake)

    rows = lake.query("FROM films ORDER BY seed").to_dicts()
    assert [row["seed"] for row in rows] == [3, 4]
    assert rows[0]["positions_angstrom"] != rows[1]["positions_angstrom"]
    film = film_from_row(rows[0])
    assert film.density_g_cm3 == pytest.approx(rows[0]["density_g_cm3"])
    assert film.species[1].charges_e[film.species[1].atomic_numbers == 17] < 0
    dimers = lake.query(f"FROM dimers WHERE film_id = '{rows[0]['film_id']}'").to_dicts()
    assert len(dimers) > 5 * len(film)
    for dimer in dimers:
        first, second = film.dimer(dimer["first"], dimer["second"], [dimer[f"shift_{axis}"] for axis in "abc"])
        distance_angstrom = cdist(first.positions_angstrom, second.positions_angstrom).min()
        assert distance_angstrom == pytest.approx(dimer["distance_angstrom"])


def test_films_stage_rejects_invalid_dopant():
    with pytest.raises(InputError, match="dopant"):
        FilmsStage(dopant="c1ccccc", dopant_percent=5).validate_inputs()


def test_films_stage_without_usable_gpu_leaves_units_pending(lake, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    LakeWriter(lake).add({MOLECULES: [{"molecule_id": "m", "smiles": "c1ccsc1"}]})
    progress = try_step(FilmsStage(molecules=30, duration_ps=5, resources={"gpus": 1}), lake)
    [reason] = progress.deferred_counts
    assert "cuda" in reason
    assert lake.query("FROM ledger").is_empty()


def test_films_stage_records_polymer_as_unsupported(lake):
    LakeWriter(lake).add({MOLECULES: [{"molecule_id": "m", "smiles": "*c1ccc(*)s1"}]})
    try_step(FilmsStage(), lake)
    assert lake.query("SELECT kind, contains(reason, 'polymer') FROM failures").rows() == [("unsupported", True)]
