import pytest

from ocnet.errors import InputError
from ocnet.film.blend import Blend
from ocnet.film.settings import CONTACT_RULE, PAPER_RULE, FilmSettings, PairRule


@pytest.mark.parametrize(
    ("name", "value"), [("molecules", 0), ("molecules", 10**7), ("duration_ps", float("nan")), ("seed", -1)]
)
def test_film_settings_reject_invalid_value(name, value):
    with pytest.raises(InputError, match=name):
        FilmSettings(**{name: value})


@pytest.mark.parametrize("cutoff_angstrom", [0, -1, 1000, float("nan")])
def test_pair_rule_rejects_invalid_cutoff(cutoff_angstrom):
    with pytest.raises(InputError, match="cutoff_angstrom"):
        PairRule(cutoff_angstrom=cutoff_angstrom)


def test_methods_match_release():
    assert FilmSettings().method + Blend("C1=CC=CC=C1", 8).method == "melt-quench/128/200ps/v1 + 8% c1ccccc1"
    assert (CONTACT_RULE.method, PAPER_RULE.method) == ("closest_atom/5", "centre_of_mass/10")


def test_pair_rule_method_includes_later_version(monkeypatch):
    monkeypatch.setattr("ocnet.film.settings.PAIR_ALGORITHM_VERSION", 2)
    assert CONTACT_RULE.method == "closest_atom/5/v2"
