from random import Random

import numpy as np
import polars as pl
import pytest
from rdkit import Chem
from scipy.optimize import approx_fprime

from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.molecule import parse_smiles
from ocnet.design.candidate import compute_similarities, stack_fingerprints
from ocnet.design.edits import MoleculeEditor
from ocnet.design.goals import parse_goal
from ocnet.design.rounds import get_candidate, propose_round
from ocnet.design.scoring import GoalScorer, select_diverse
from ocnet.design.settings import DesignSettings
from ocnet.design.surrogate import Surrogate, _compute_loss
from ocnet.errors import InputError


@pytest.fixture(scope="module")
def pool():
    settings = GenerationSettings(min_heavy_atoms=10, max_heavy_atoms=24, iridium_share=0)
    return list(dict.fromkeys(row.smiles for row in generate_candidates(settings, 0, 220)))


def count_sulfurs(smiles):
    return float(len(Chem.MolFromSmiles(smiles).GetSubstructMatches(Chem.MolFromSmarts("[#16]"))))


def build_sulfur_table(smiles):
    return pl.DataFrame({"smiles": smiles, "sulfur_count": list(map(count_sulfurs, smiles))})


def build_estimates(values, half_widths, in_domain):
    values = np.array(values, float)
    return pl.DataFrame(
        {"x": values, "x_lo": values - half_widths, "x_hi": values + half_widths, "in_domain": in_domain}
    )


def test_editor_samples_every_kind_of_edit():
    editor, parent = MoleculeEditor(Random(0)), parse_smiles("Fc1ccc(-c2cccs2)cc1").smiles
    children = {editor.mutate(parent) for _ in range(400)} - {None}
    expected = ["c1ccc(-c2cccs2)cc1", "Fc1ccc(-c2ccco2)cc1", "Cc1ccc(-c2cccs2)cc1", "Fc1ccc(-c2cc3ccccc3s2)cc1"]
    assert children >= {parse_smiles(smiles).smiles for smiles in expected}
    assert all(parse_smiles(child).smiles == child for child in children)


def test_editor_keeps_iridium_complex_neutral_and_octahedral():
    editor, parent = MoleculeEditor(Random(0)), parse_smiles("Ir(ppy)3").smiles
    children = [Chem.MolFromSmiles(child) for child in {editor.mutate(parent) for _ in range(40)} - {None}]
    assert all(
        child.HasSubstructMatch(Chem.MolFromSmarts("[IrD6]")) and not Chem.GetFormalCharge(child) for child in children
    )
    assert any(child.HasSubstructMatch(Chem.MolFromSmarts("[Ir]~O")) for child in children)


def test_surrogate_gradient_matches_finite_difference(pool):
    rng, fingerprints = np.random.default_rng(0), stack_fingerprints([get_candidate(smiles) for smiles in pool[:15]])
    arguments = (
        np.zeros(7),
        compute_similarities(fingerprints, fingerprints),
        rng.normal(size=(15, 3)),
        rng.normal(size=15),
    )
    parameters = rng.normal(-0.5, 0.3, 7)
    expected = approx_fprime(parameters, lambda x: _compute_loss(x, *arguments)[0], 1e-7)
    assert _compute_loss(parameters, *arguments)[1] == pytest.approx(expected, abs=1e-4)


def test_surrogate_covers_noisy_held_out_values_and_uses_baseline(pool):
    rng, candidates = np.random.default_rng(0), [get_candidate(smiles) for smiles in pool]
    values = np.array([len(smiles) for smiles in pool]) + rng.normal(0, 2, len(pool))
    predicted = Surrogate("x", candidates[:80], values[:80]).predict(candidates[80:])
    assert np.corrcoef(predicted["x"], values[80:])[0, 1] > 0.8
    assert (
        0.8
        < np.mean((predicted["x_lo"].to_numpy() < values[80:]) & (values[80:] < predicted["x_hi"].to_numpy()))
        < 0.98
    )
    baseline = rng.normal(size=len(pool))
    scaled = Surrogate("x", candidates[:20], 100 * baseline[:20] + 5, baseline[:20]).predict(
        candidates[20:], baseline[20:]
    )
    assert scaled["x"].to_numpy() == pytest.approx(100 * baseline[20:] + 5, abs=0.01)


@pytest.mark.parametrize("goal", ["x=10:12", "x=max"])
def test_scorer_penalizes_uncertainty_and_domain_of_model_but_explores_surrogate(goal):
    estimates = build_estimates([5, 5, 5, 11], np.array([1, 4, 1, 1]), [True, True, False, True])
    no_observations, observations = pl.DataFrame({"smiles": ["C"]}), pl.DataFrame({"smiles": ["C"], "x": [10.0]})
    certain, uncertain, out_of_domain, best = GoalScorer([parse_goal(goal)], estimates, no_observations).score(
        estimates
    )
    assert best > certain > max(uncertain, out_of_domain)
    certain, uncertain, _, best = GoalScorer([parse_goal(goal)], estimates, observations).score(estimates)
    assert best > uncertain > certain


def test_scorer_orders_candidates_that_are_far_from_goal():
    estimates = build_estimates([1, 3, 2, np.nan], 0.1, [True] * 4)
    scores = GoalScorer([parse_goal("x=1000:")], estimates, pl.DataFrame()).score(estimates)
    assert np.argsort(-scores).tolist() == [1, 2, 0, 3]


def test_select_diverse_skips_near_duplicates_and_used_scaffolds():
    smiles = ["CCCCCCc1ccc2ccccc2c1", "CCCCCCCc1ccc2ccccc2c1", "O=C1c2ccsc2C(=O)N1C", "c1ccncc1"]
    candidates, scores = [get_candidate(text) for text in smiles], np.array([0, -0.1, -0.5, -np.inf])
    assert select_diverse(candidates, scores, 4) == [0, 2, 1]
    assert select_diverse(candidates, scores, 1, 1.0, [candidates[0].scaffold]) == [2]


def test_propose_round_finds_best_of_pool_reproducibly(pool):
    goals, observations = [parse_goal("sulfur_count=max")], build_sulfur_table(pool[:40])
    batch = propose_round(goals, observations, 10, DesignSettings(), 0, pool)
    assert not set(batch["smiles"]) & set(pool[:40])
    assert max(map(count_sulfurs, batch["smiles"])) > np.quantile(list(map(count_sulfurs, pool[40:])), 0.95)
    assert np.mean(list(map(count_sulfurs, batch["smiles"]))) > 2.5 * np.mean(list(map(count_sulfurs, pool)))
    assert propose_round(goals, observations.reverse(), 10, DesignSettings(), 0, pool).equals(batch)


def test_propose_round_evolves_molecules_beyond_observations(pool):
    observations = build_sulfur_table(pool[:60]).filter(pl.col("sulfur_count") < 3)
    settings = DesignSettings(max_heavy_atoms=26, max_sa_score=3.8, search_size=200)
    batch = propose_round([parse_goal("sulfur_count=3:")], observations, 10, settings, 0)
    assert sum(count_sulfurs(smiles) >= 3 for smiles in batch["smiles"]) >= 7
    assert batch["sa_score"].max() <= 3.8 and batch["parent_smiles"].count() > 5


@pytest.mark.parametrize(
    ("core", "pattern"), [(None, "O=[#6]1~[#8]~*2~*~*~*~*~*2~*~*1"), ("CCN(CC)C1=CC=CC=C1", "CCN(CC)c1ccccc1")]
)
def test_propose_round_starts_with_analogues_that_keep_core(core, pattern):
    settings = DesignSettings(("coumarin 1",), core, search_size=40)
    batch = propose_round([parse_goal("x=max")], pl.DataFrame(), 15, settings, 0)
    assert batch["smiles"].n_unique() == 15 and batch["x"].null_count() == 15
    assert parse_smiles("coumarin 1").smiles not in batch["smiles"]
    skeleton = Chem.MolFromSmarts(pattern.removeprefix("O="))
    assert all(Chem.MolFromSmiles(smiles).HasSubstructMatch(skeleton) for smiles in batch["smiles"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"leads": ("CPB",)}, "not a known material"),
        ({"leads": ("CBP",), "core": "c1ccsc1"}, "does not contain"),
        ({"leads": ("CBP",), "core": "c1("}, "SMILES or a SMARTS"),
        ({"core": "c1ccccc1"}, "needs `leads`"),
        ({"leads": ("CCCC",), "search_size": 8}, "No new molecule"),
        ({"max_sa_score": float("nan")}, "max_sa_score"),
    ],
)
def test_propose_round_rejects_unusable_settings(arguments, message):
    with pytest.raises(InputError, match=message):
        propose_round([parse_goal("x=max")], pl.DataFrame(), 5, DesignSettings(**arguments), 0)
