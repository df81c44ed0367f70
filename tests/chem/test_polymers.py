import math

import pytest
from rdkit import Chem

from ocnet.chem.materials import list_materials
from ocnet.chem.molecule import parse_smiles
from ocnet.chem.polymers import extrapolate_properties, parse_repeat_unit
from ocnet.errors import ItemError


@pytest.mark.parametrize(
    "notations",
    [
        ["P3HT", "*c1cc(CCCCCC)c(*)s1", "[*:1]C1=C(CCCCCC)C=C([*:2])S1", "*c1cc(CCCCCC)c(s1)-c1cc(CCCCCC)c(*)s1"],
        ["polythiophene", "Cc1ccc(C)s1 |Sg:n:1,2,3,4,6:n:ht|"],
        ["PPV", "*c1ccc(cc1)/C=C/*"],
        ["*c1ccc(s1)-c1ccc(o1)-c1ccc(*)cc1", "*c1ccc(o1)-c1ccc(cc1)-c1ccc(*)s1", "*c1ccc(s1)-c1ccc(cc1)-c1ccc(*)o1"],
    ],
)
def test_parse_repeat_unit_is_independent_of_cut_direction_and_multiple(notations):
    (unit,) = set(map(parse_repeat_unit, notations))
    assert parse_repeat_unit(unit.smiles) == unit


def test_parse_repeat_unit_distinguishes_regioisomers():
    assert parse_repeat_unit("*c1cc(C)c(s1)-c1cc(C)c(*)s1") != parse_repeat_unit("*c1cc(C)c(s1)-c1c(C)cc(*)s1")


@pytest.mark.parametrize("name", ["P3HT", "PM6", "D18", "PTB7-Th", "PTQ10", "PCPDTBT", "PFO", "F8BT", "PBTTT", "PPV"])
def test_parse_repeat_unit_infers_links_of_capped_unit(name):
    unit = parse_repeat_unit(name)
    inferred = parse_repeat_unit(unit.build_oligomer(1).smiles, is_polymer=True)
    assert inferred == unit and "inferred" in inferred.note


@pytest.mark.parametrize("text", ["c1ccsc1", "Cc1ccc(C)s1", "c1csc(-c2cccs2)c1"])
def test_parse_repeat_unit_reads_capped_unit_only_if_flagged(text):
    assert parse_repeat_unit(text) is None
    assert parse_repeat_unit(text, is_polymer=True) == parse_repeat_unit("polythiophene")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "two \\*") for text in ("*c1ccccc1", "*c1cc(*)cc(*)c1", "*=CC=*", "**", "*C.*C", "CCCC")),
        ("*c1cc[n+](C)c(*)c1", "charged"),
        ("*c1ccc(*)n1", "not a valid structure"),
        ("*[CH]*", "open-shell"),
    ],
)
def test_parse_repeat_unit_rejects_invalid_unit(text, message):
    with pytest.raises(ItemError, match=message):
        parse_repeat_unit(text, is_polymer=True)


def test_build_oligomer_joins_head_to_tail_and_keeps_configuration():
    trimer = parse_repeat_unit("P3HT").build_oligomer(3, truncate_side_chains=True)
    assert trimer == parse_smiles("c1cc(C)c(s1)-c1cc(C)c(s1)-c1cc(C)cs1")
    assert parse_repeat_unit("PPV").build_oligomer(3) == parse_smiles("C=Cc1ccc(cc1)/C=C/c1ccc(cc1)/C=C/c1ccccc1")


def test_build_oligomers_covers_every_named_polymer():
    for name, smiles in list_materials():
        if "*" in smiles:
            (shorter, first), (longer, second) = parse_repeat_unit(name).build_oligomers().items()
            assert first.heavy_atom_count * longer == second.heavy_atom_count * shorter, name
            assert len(Chem.GetMolFrags(second.graph)) == 1


def test_extrapolate_properties_recovers_band_edge_of_tight_binding_chain():
    def compute_properties(length):
        gap_ev = 5 - 3 * math.cos(math.pi / (length + 1))
        return {"gap_ev": gap_ev, "emission_nm": 1239.841984 / gap_ev, "hole_reorg_ev": 1 / length, "plqy": 0.5}

    limits = extrapolate_properties({length: compute_properties(length) for length in (2, 4)})
    assert limits == pytest.approx({"gap_ev": 2.0, "emission_nm": 619.920992})
