import numpy as np
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.film.pairs import find_neighbor_pairs
from ocnet.film.settings import CONTACT_RULE
from ocnet.film.state import Film, Species
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.quantum.reorganisation import REORGANIZATION_METHOD
from ocnet.transport.settings import TransportSettings
from ocnet.workflows.mobility import compute_mobility_table_rows
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.tables.films import FILMS, encode_film
from ocplatform.lake.tables.transport import MOBILITIES
from ocplatform.stages.couple import CoupleStage
from ocplatform.stages.dimers import DimersStage
from ocplatform.stages.mobility import MobilityStage
from ocplatform.stages.trial import try_step


@pytest.fixture
def film():
    molecule = parse_smiles("C=C")
    positions = embed(molecule).positions_angstrom
    cell_positions = np.vstack([positions, positions[:, [1, 2, 0]] + 3.1])
    return Film(
        (Species.from_molecule(molecule, np.zeros(6)),), np.zeros(2, dtype=int), cell_positions, 6.2 * np.eye(3)
    )


def test_mobility_stage_waits_for_all_couplings_and_matches_command(lake, film):
    earlier = {
        "mobility_id": "earlier",
        "molecule_id": "m",
        "carrier": "hole",
        "reorg_ev": 0.5,
        "reorg_source": REORGANIZATION_METHOD,
    }
    LakeWriter(lake).add({FILMS: [{"film_id": "f", "molecule_id": "m"} | encode_film(film)], MOBILITIES: [earlier]})
    conditions = {"fields_v_cm": (0, 1e5), "electron_reorg_ev": 0.4, "disorder": False}
    try_step(DimersStage(), lake)
    try_step(CoupleStage(select="SELECT dimer_id FROM dimers ORDER BY dimer_id LIMIT 2"), lake)
    try_step(MobilityStage(**conditions), lake)
    assert lake.query("FROM mobilities WHERE film_id = 'f'").is_empty()

    try_step(CoupleStage(), lake)
    assert lake.query("FROM couplings").height == len(find_neighbor_pairs(film))
    try_step(MobilityStage(**conditions), lake)
    rows = lake.query("FROM mobilities WHERE film_id = 'f' ORDER BY carrier DESC, field_v_cm")
    assert rows.select("reorg_ev", "reorg_source").unique(maintain_order=True).rows() == [
        (0.5, REORGANIZATION_METHOD),
        (0.4, "given"),
    ]
    direct = compute_mobility_table_rows(
        film, CONTACT_RULE, CouplingSettings(), TransportSettings(hole_reorg_ev=0.5, **conditions)
    )
    expected = [row[f"{carrier}_mobility_cm2_vs"] for carrier in ("hole", "electron") for row in direct]
    assert rows["mobility_cm2_vs"].to_list() == pytest.approx(expected, rel=1e-3)
