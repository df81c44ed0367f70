"""The outputs of the networks and of the Gaussian process, before they are blended and calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ocnet.arrays import Array
from ocnet.learn.features.fingerprints import Fingerprints
from ocnet.learn.uncertainty.gaussian_process import CHUNK_SIZE, GaussianProcess
from ocnet.learn.uncertainty.reference_set import TrainingReferenceSet
from ocnet.model.inference import predict
from ocnet.model.nn.network import Network
from ocnet.model.samples import Samples


@dataclass(frozen=True, eq=False)
class ComponentPredictions:
    """All fields but `max_similarity` are (rows, targets), on the training scale."""

    ensemble_mean: Array
    expected_error: Array  # the networks' estimate of their absolute error
    ensemble_deviation: Array
    gaussian_process_mean: Array
    max_similarity: Array  # (rows,) to a training molecule

    @classmethod
    def from_models(
        cls,
        networks: Sequence[Network],
        reference_set: TrainingReferenceSet,
        gaussian_process: GaussianProcess,
        samples: Samples,
    ) -> Self:
        """Run `networks`, and `gaussian_process` with its `reference_set`, on `samples`."""
        outputs = predict(networks, samples)
        process_means, max_similarities = [], []
        for start in range(0, len(samples), CHUNK_SIZE):
            chunk = samples.take(slice(start, start + CHUNK_SIZE))
            similarity = reference_set.compute_similarity(Fingerprints.from_samples(chunk))
            max_similarities.append(similarity.amax(0).numpy())
            descriptors = reference_set.standardize_descriptors(chunk)
            process_means.append(gaussian_process.predict(reference_set, similarity, descriptors))
        values = outputs.values.astype(float)
        return cls(
            values.mean(0),
            outputs.spreads.mean(0),
            values.std(0),
            np.vstack(process_means),
            np.hstack(max_similarities),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the rows of `parts`."""
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def compute_uncertainty_features(self) -> Array:
        """Return (rows, targets, 5): a constant and four non-negative predictors of the error."""
        disagreement = np.abs(self.ensemble_mean - self.gaussian_process_mean)
        novelty = np.broadcast_to(1 - self.max_similarity[:, None], self.ensemble_mean.shape)
        constant = np.ones_like(self.ensemble_mean)
        return np.stack([constant, self.expected_error, self.ensemble_deviation, disagreement, novelty], axis=-1)
