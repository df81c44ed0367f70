from functools import partial

import numpy as np
import polars as pl
import pytest
from rdkit import Chem

from ocnet.errors import InputError
from ocnet.workflows.explain import add_explanations, list_substituents
from ocnet.workflows.predict import predict

PUSH_PULL_STILBENE = "Cc1cc(N(C)C)ccc1/C=C/c1ccc([N+](=O)[O-])cc1"


def test_explanation_of_push_pull_dye_matches_known_substituent_effects():
    predict_optical = partial(predict, models="optical", workers=1)
    table = pl.DataFrame({"smiles": ["c1cc", PUSH_PULL_STILBENE, "c1ccc2ccccc2c1"], "solvent": "toluene"})
    failed, dye, unsubstituted = add_explanations(
        predict_optical(table), "absorption_nm", predict_optical, 1
    ).to_dicts()
    assert (failed["group_effects"], unsubstituted["group_effects"]) == (None, [])
    groups = {group["group"]: group for group in dye["group_effects"]}
    donor, acceptor = groups["*N(C)C"], groups["*[N+](=O)[O-]"]
    # Each of the two shifts the absorption of the other's stilbene by 70 to 90 nm; a methyl group by almost nothing.
    assert 40 < donor["effect"] < 120
    assert 40 < acceptor["effect"] < 120
    assert abs(groups["*C"]["effect"]) < 20
    for occupied, virtual in ("homo", "lumo"), ("hole", "electron"):
        hole, electron = np.array(dye[f"{occupied}_by_atom"]), np.array(dye[f"{virtual}_by_atom"])
        assert [hole.sum(), electron.sum()] == pytest.approx([1, 1], abs=2e-3)
        assert hole[donor["atom_indices"]].sum() > 5 * electron[donor["atom_indices"]].sum()
        assert electron[acceptor["atom_indices"]].sum() > 5 * hole[acceptor["atom_indices"]].sum()


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("c1ccccc1", set()),
        ("CCOc1ccc(C#N)cc1", {("*OCC", "N#Cc1ccccc1"), ("*C#N", "CCOc1ccccc1")}),
        ("Cn1cccc1", {("*C", "c1cc[nH]c1")}),
        ("C[N+](C)(C)c1ccccc1", set()),
        ("C/C=C/c1ccccc1F", {("*C", "C=Cc1ccccc1F"), ("*/C=C/C", "Fc1ccccc1"), ("*F", "C/C=C/c1ccccc1")}),
    ],
)
def test_list_substituents_replaces_each_group_by_hydrogen(smiles, expected):
    actual = {
        (group, Chem.CanonSmiles(remainder)) for group, _, remainder in list_substituents(Chem.MolFromSmiles(smiles))
    }
    assert actual == expected


def test_add_explanations_rejects_unknown_column_and_notes_unsupported_rows():
    predictions = pl.DataFrame({"standard_smiles": "*c1ccc(*)s1", "y": 1.0, "y_lo": 0.0, "y_hi": 2.0, "note": "kept"})
    with pytest.raises(InputError, match="one of y; got 'note'"):
        add_explanations(predictions, "note", predict, 1)
    (row,) = add_explanations(predictions, "y", predict, 1).to_dicts()
    assert (row["y"], row["homo_by_atom"]) == (1.0, None)
    assert row["note"].startswith("kept; not explained: only a single molecule")
