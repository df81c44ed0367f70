import numpy as np
import pytest

from ocnet.learn.uncertainty.calibration import IntervalCalibration
from ocnet.learn.uncertainty.component_predictions import ComponentPredictions


def test_intervals_cover_90_percent_of_low_and_high_noise_rows():
    generator = np.random.default_rng(0)

    def sample_components(row_count):
        noise = generator.choice([0.1, 1.0], (row_count, 1))
        ensemble, process = (noise * generator.normal(size=(row_count, 1)) for _ in range(2))
        similarity = generator.random(row_count)
        return ComponentPredictions(ensemble, 3 * noise, np.zeros((row_count, 1)), process, similarity), noise

    calibration = IntervalCalibration.fit(sample_components(3000)[0], np.zeros((3000, 1)), np.arange(3000))
    components, noise = sample_components(20_000)
    is_covered = np.abs(calibration.blend(components)) <= calibration.compute_half_widths(components)
    assert calibration.gaussian_process_weights == pytest.approx([0.5], abs=0.1)
    assert [is_covered[noise == level].mean() for level in (0.1, 1.0)] == pytest.approx([0.9, 0.9], abs=0.03)


def test_interval_of_training_molecule_is_not_degenerate():
    generator = np.random.default_rng(0)
    novelty, zeros = generator.uniform(0.2, 0.8, 500), np.zeros((500, 1))
    errors = (novelty**2 * generator.laplace(size=500))[:, None]
    components = ComponentPredictions(errors, zeros, zeros, errors, 1 - novelty)
    calibration = IntervalCalibration.fit(components, zeros, np.arange(500))
    half_width = calibration.compute_half_widths(ComponentPredictions(zeros, zeros, zeros, zeros, np.ones(500)))[0, 0]
    assert half_width > 0.1 * np.abs(errors).mean()
