from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ocnet.chem.molecule import parse_smiles
from ocnet.learn.features.fingerprints import Fingerprints
from ocnet.learn.features.molecules import featurize_molecule
from ocnet.learn.features.spec import GRAPH_ONLY_SPEC
from ocnet.learn.uncertainty import gaussian_process
from ocnet.learn.uncertainty.cholesky import solve_from_panels
from ocnet.learn.uncertainty.gaussian_process import GaussianProcess
from ocnet.learn.uncertainty.reference_set import TrainingReferenceSet
from ocnet.model.samples import Samples

TRAINING_ROWS, TEST_ROWS = slice(120), slice(120, None)


@pytest.fixture(scope="module")
def regression_problem():
    """Samples with two descriptors, and targets that depend on the molecule and on the first descriptor only."""
    generator = np.random.default_rng(0)
    molecules = [featurize_molecule(parse_smiles(smiles), GRAPH_ONLY_SPEC) for smiles in ("c1ccccc1", "CCO", "CC#N")]
    indices, descriptors = generator.integers(3, size=160), generator.uniform(-2, 2, (160, 2))
    samples = replace(Samples.concatenate(molecules).take(indices), features=descriptors.astype(np.float32))
    return samples, np.column_stack([np.sin(descriptors[:, 0]) + indices, 500 - 40 * descriptors[:, 0]])


def fit_and_predict(samples, targets, used_descriptors=(True, True), row_weights=None):
    reference_set, test_samples = (
        TrainingReferenceSet.from_samples(samples.take(TRAINING_ROWS)),
        samples.take(TEST_ROWS),
    )
    column_mask = np.append(np.zeros(samples.molecule_values.shape[1], bool), used_descriptors)
    process = GaussianProcess.fit(reference_set, targets[TRAINING_ROWS], column_mask, row_weights)
    similarity = reference_set.compute_similarity(Fingerprints.from_samples(test_samples))
    return process, process.predict(reference_set, similarity, reference_set.standardize_descriptors(test_samples))


def test_gaussian_process_learns_smooth_targets_despite_missing_values(regression_problem):
    samples, targets = regression_problem
    incomplete = targets.copy()
    incomplete[::2, 1] = np.nan
    process, predicted = fit_and_predict(samples, incomplete)
    assert np.all(np.abs(predicted - targets[TEST_ROWS]).mean(axis=0) < 0.05 * targets.std(axis=0))
    assert not process.coefficients[::2, 1].any()
    relevant_scale, irrelevant_scale = process.scales[0, -2:]
    assert relevant_scale > 3 * irrelevant_scale


def test_gaussian_process_ignores_masked_descriptor(regression_problem):
    samples, targets = regression_problem
    _, predicted = fit_and_predict(samples, targets, used_descriptors=(False, True))
    assert np.abs(predicted - targets[TEST_ROWS])[:, 1].mean() > 0.6 * targets[:, 1].std()


def test_gaussian_process_does_not_depend_on_panel_size(regression_problem, monkeypatch):
    _, expected = fit_and_predict(*regression_problem)
    monkeypatch.setattr(gaussian_process, "_PANEL_ROW_COUNT", 25)
    assert fit_and_predict(*regression_problem)[1] == pytest.approx(expected, rel=1e-4, abs=1e-3)


@given(size=st.integers(1, 40), panel_size=st.integers(1, 50))
def test_solve_from_panels_matches_dense_solver(size, panel_size):
    generator = np.random.default_rng(size)
    root, vector = generator.normal(size=(size, size)), generator.normal(size=size)
    matrix = root @ root.T + np.eye(size)
    starts = range(0, size, panel_size)
    panels = [torch.tensor(matrix[start : start + panel_size, : start + panel_size]) for start in starts]
    assert solve_from_panels(panels, torch.tensor(vector)).numpy() == pytest.approx(np.linalg.solve(matrix, vector))


def test_compute_similarity_is_tanimoto_coefficient(regression_problem):
    samples = regression_problem[0].take(slice(8))
    fingerprints = Fingerprints.from_samples(samples)
    bit_sets = [set(bits) for bits in np.split(fingerprints.bits, np.cumsum(fingerprints.counts)[:-1])]
    expected = [[len(first & second) / len(first | second) for second in bit_sets] for first in bit_sets]
    np.testing.assert_allclose(TrainingReferenceSet.from_samples(samples).compute_similarity(fingerprints), expected)


def test_gaussian_process_coefficients_do_not_reproduce_training_values(regression_problem):
    samples, targets = regression_problem
    measured = targets[:, :1] + np.random.default_rng(1).normal(0, 0.2, (len(targets), 1))
    process, _ = fit_and_predict(samples, measured)
    reference_set = TrainingReferenceSet.from_samples(samples.take(TRAINING_ROWS))
    similarity = reference_set.compute_similarity(reference_set.get_fingerprints(np.arange(len(reference_set))))
    residuals = measured[TRAINING_ROWS] - process.predict(reference_set, similarity, reference_set.descriptors)
    # Without dither, the residuals are exactly the coefficients times the noise variance.
    noise_variance = np.linalg.lstsq(process.coefficients, residuals)[0]
    assert np.std(residuals - process.coefficients @ noise_variance) > 0.06


def test_gaussian_process_discounts_rows_with_low_weight(regression_problem):
    samples, targets = regression_problem
    is_biased = np.arange(len(targets)) % 4 == 0
    corrupted, row_weights = targets[:, :1] + 2 * is_biased[:, None], np.where(is_biased, 1e-4, 1.3)[TRAINING_ROWS]
    unweighted_error, weighted_error = (
        np.abs(fit_and_predict(samples, corrupted, row_weights=weights)[1] - targets[TEST_ROWS, :1]).mean()
        for weights in (None, row_weights)
    )
    assert weighted_error < unweighted_error / 4
