import pytest

from ocnet.errors import InputError
from ocnet.transport.settings import TransportSettings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperatures_k", (25.0,)),
        ("temperatures_k", ()),
        ("fields_v_cm", (float("nan"),)),
        ("hole_reorg_ev", 280.0),
        ("electron_reorg_ev", 0.0),
        ("carriers", ("holes",)),
        ("solver", "exact"),
    ],
)
def test_settings_reject_invalid_value(name, value):
    with pytest.raises(InputError, match=name):
        TransportSettings(**{name: value})


def test_method_matches_release():
    assert TransportSettings().format_method("hole") == "marcus/master/permittivity=3.0/v1"
    settings = TransportSettings(disorder=False, solver="kmc", hops=600_000, hole_reorg_ev=0.18, outer_reorg_ev=0.02)
    assert settings.format_method("hole") == "marcus/kmc=600000/no-disorder/reorg=0.18/outer=0.02/v1"


def test_method_changes_with_reorganization_version_only_if_computed(monkeypatch):
    settings = TransportSettings(hole_reorg_ev=0.2)
    hole_method, electron_method = map(settings.format_method, settings.carriers)
    monkeypatch.setattr("ocnet.quantum.reorganisation.ALGORITHM_VERSION", 99)
    assert settings.format_method("hole") == hole_method
    assert settings.format_method("electron") != electron_method
