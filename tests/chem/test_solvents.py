import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocnet.chem.molecule import parse_smiles
from ocnet.chem.solvents import (
    FILM,
    get_solvent_name,
    get_solvent_properties,
    parse_solvent,
    resolve_solvent,
    split_solvent_mixture,
)
from ocnet.errors import ItemError


@pytest.mark.parametrize(
    "smiles",
    ["C1=CC=CC=C1", "C[n+]1ccccc1.[I-]", "CC1=[N+]2C(C=C1)=Cc1cccn1[B-]2(F)F", "[Ir+3]" + ".[c-]1ccccc1-c1ccccn1" * 3],
)
def test_resolve_solvent_returns_film_for_solute_in_any_notation(smiles):
    assert resolve_solvent(smiles, parse_smiles(smiles).smiles) == FILM
    assert resolve_solvent("water", parse_smiles(smiles).smiles) == "O"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1-Hexanol", "CCCCCCO"),
        ("CH₂Cl₂", "ClCCl"),
        ("DCM", "ClCCl"),
        ("CB", "Clc1ccccc1"),
        ("CO", "CO"),
        ("ICI", "ICI"),
        ("in dry THF solution", "C1CCOC1"),
        ("γ-Butyrolactone", "O=C1CCCO1"),
        ("Cl/C=C\\Cl", "Cl/C=C\\Cl"),
        ("CCn1cc[n+](C)c1.[Cl-]", "CCn1cc[n+](C)c1.[Cl-]"),
        ("neat film", FILM),
        ("THF/water (100:0)", "C1CCOC1"),
    ],
)
def test_parse_solvent_reads_pure_solvent(text, expected):
    assert parse_solvent(text) == expected


@pytest.mark.parametrize("text", ["TCTA", "tcta film", "10 wt% in TCTA"])
def test_parse_solvent_reads_host_material(text):
    assert parse_solvent(text) == parse_smiles("TCTA").smiles
    assert get_solvent_name(parse_solvent(text)) == "TCTA"
    assert resolve_solvent(text, parse_smiles("TCTA").smiles) == FILM


@pytest.mark.parametrize(
    "text",
    [
        *("ethanol/water (4:1)", "EtOH:H2O 4:1", "water-ethanol (20:80, v/v)", "EtOH/H₂O = 8/2 (v/v)", "CCO/O 4:1"),
        *("4:1 ethanol/water", "4:1 (v/v) EtOH–H2O mixture", "20% water in ethanol", "80% aqueous ethanol"),
        *("ethanol with 20 vol% water", "80% EtOH + 20% H2O", "ethanol (80%)/water (20%)", "ethanol/water(0.8:0.2)"),
        *("ethanol and water, 4:1", "ethanol/water/PBS (8:1:1)", "in ethanol/water (4:1 v/v) solution"),
    ],
)
def test_parse_solvent_reads_mixture_in_any_notation(text):
    assert split_solvent_mixture(parse_solvent(text)) == [("CCO", 0.8), ("O", 0.2)]


def test_parse_solvent_splits_names_that_contain_separators():
    solvent = parse_solvent("1,2-dichloroethane-n-hexane-2-MeTHF (5:3:2)")
    assert split_solvent_mixture(solvent) == [("ClCCCl", 0.5), ("CCCCCC", 0.3), ("CC1CCCO1", 0.2)]


@pytest.mark.parametrize(
    ("text", "ethanol_fraction"),
    [("ethanol/water (1:1 w/w)", 0.559), ("50 wt% ethanol in water", 0.559), ("ethanol/water 1:1 (mol/mol)", 0.765)],
)
def test_parse_solvent_converts_ratio_to_volume_fractions(text, ethanol_fraction):
    assert dict(split_solvent_mixture(parse_solvent(text)))["CCO"] == pytest.approx(ethanol_fraction, abs=0.002)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "without a ratio") for text in ("C1CCOC1.O", "CH2Cl2/THF", "CCO/O", "CCO:O", "DMSO in water")),
        ("THF/water (1:2:3)", "2 components and a ratio of 3"),
        ("THF/water (0:0)", "are 0"),
        ("THF/film (1:1)", "cannot be a component"),
        ("aniline/water (1:1 w/w)", "no tabulated density"),
        *((text, "unknown solvent") for text in ("CPB", "CS", "80% ethanol", "120% THF in water", "THF/foo (1:1)")),
    ],
)
def test_parse_solvent_rejects_ambiguous_text(text, message):
    with pytest.raises(ItemError, match=message):
        parse_solvent(text)


@given(
    st.lists(
        st.tuples(st.sampled_from(["water", "THF", "o-xylene", "mCP", "PMMA", "CCCCCCBr"]), st.integers(1, 999)),
        min_size=2,
        max_size=4,
    )
)
def test_parse_solvent_round_trips_mixture_and_its_name(parts):
    solvent = parse_solvent("/".join(name for name, _ in parts) + " " + ":".join(str(amount) for _, amount in parts))
    assert sum(fraction for _, fraction in split_solvent_mixture(solvent)) == pytest.approx(1)
    assert parse_solvent(solvent) == parse_solvent(get_solvent_name(solvent)) == solvent


def test_get_solvent_properties_returns_tabulated_values():
    assert get_solvent_properties(parse_solvent("water")) == (63.1, 78.4, 1.333)
    assert get_solvent_properties(parse_solvent("aniline")) is None
