from dataclasses import replace

import numpy as np
import pytest

from ocnet.film.cache import ArrayCache
from ocnet.film.settings import CONTACT_RULE
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.transport.reorganization import compute_inner_reorg_ev
from ocnet.transport.settings import TransportSettings
from ocnet.workflows.mobility import compute_mobility_table_rows

SETTINGS = TransportSettings(hole_reorg_ev=0.18, electron_reorg_ev=0.26, outer_reorg_ev=0.02)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            {"carriers": ("electron",), "fields_v_cm": (3e5,)},
            {
                "electron_mobility_cm2_vs": 4.985555e-4,
                "electron_error_log10": 1.005443,
                "electron_sigma_ev": 0.0912616,
                "electron_sigma_error_ev": 0.0213539,
            },
        ),
        (
            {"disorder": False, "solver": "kmc", "hops": 600_000},
            {"hole_mobility_cm2_vs": 0.4929811, "hole_error_log10": 0.1376506, "electron_mobility_cm2_vs": 0.0769383},
        ),
    ],
    ids=["master", "kmc"],
)
def test_film_mobility_matches_release(blend_film, overrides, expected):
    """If this fails after a deliberate change, increment `MOBILITY_ALGORITHM_VERSION`."""
    (row,) = compute_mobility_table_rows(
        blend_film, CONTACT_RULE, CouplingSettings("fast"), replace(SETTINGS, **overrides)
    )
    assert row["pairs"] == 108
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_inner_reorg_prefers_override_to_known_value(blend_film):
    pure_film = replace(blend_film, species=blend_film.species[:1])
    result = compute_inner_reorg_ev(pure_film, TransportSettings(hole_reorg_ev=0.18), {"hole": 0.5, "electron": 0.3})
    assert {carrier: values.tolist() for carrier, values in result.items()} == {"hole": [0.18], "electron": [0.3]}


def test_inner_reorg_ignores_known_value_in_blend(blend_film, monkeypatch):
    monkeypatch.setattr(
        "ocnet.transport.reorganization.compute_reorganization_energies",
        lambda geometry, carriers: dict.fromkeys(carriers, len(geometry) / 100),
    )
    result = compute_inner_reorg_ev(blend_film, TransportSettings(carriers=("hole",)), {"hole": 0.5})
    assert result["hole"] == pytest.approx(np.array([0.18, 0.15]))


def test_inner_reorg_cache_computes_each_species_and_carrier_once(blend_film, monkeypatch, tmp_path):
    requests = []

    def record_request(geometry, carriers):
        requests.append((len(geometry), *carriers))
        return dict.fromkeys(carriers, len(requests) / 10)

    monkeypatch.setattr("ocnet.transport.reorganization.compute_reorganization_energies", record_request)
    compute_inner_reorg_ev(blend_film, TransportSettings(carriers=("hole",)), cache=ArrayCache(tmp_path))
    result = compute_inner_reorg_ev(blend_film, TransportSettings(), cache=ArrayCache(tmp_path))
    assert requests == [(18, "hole"), (15, "hole"), (18, "electron"), (15, "electron")]
    assert (result["hole"].tolist(), result["electron"].tolist()) == ([0.1, 0.2], [0.3, 0.4])
