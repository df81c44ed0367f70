"""The checkpoint that fine-tuning starts from, or that embeds molecules."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.metadata import ModelMetadata, find_metadata
from ocnet.learn.prediction.predictor import load_predictor
from ocnet.learn.shipped import resolve_model_path
from ocnet.model.checkpoint import load_checkpoint
from ocnet.model.nn.network import Network
from ocnet.model.unimol import load_unimol


@dataclass(frozen=True, eq=False)
class ParentCheckpoint:
    """The networks of a calibrated model, a pretrained encoder or a Uni-Mol checkpoint."""

    path: Path
    networks: tuple[Network, ...]
    metadata: ModelMetadata | None  # None unless it is a calibrated model

    def predict_shared_targets(self, dataset: Dataset, rows: IntArray) -> dict[str, Array]:
        """Return predictions for `rows` of `dataset` by target name; none if targets or input kinds do not match."""
        parent, child = self.metadata, dataset.metadata
        names = [name.replace("plqy_percent", "plqy") for name in parent.target_names] if parent else []
        if (
            parent is None
            or not set(names) & set(child.target_names)
            or parent.feature_spec.kind != child.feature_spec.kind
            or len(parent.components) != len(child.components)
            or bool(parent.assumed_solvent) != bool(child.assumed_solvent)
        ):
            return {}
        samples = dataset.samples.take(rows)
        feature_names = child.feature_spec.columns.features + child.extra_feature_names
        columns = dict(zip(feature_names, samples.features.T, strict=True))
        missing = np.full(len(samples), np.nan, np.float32)
        features = np.transpose([columns.get(name, missing) for name in self.networks[0].config.inputs.features])
        values = load_predictor(self.path).predict(replace(samples, features=features)).values
        return dict(zip(names, (values / [target.standard_unit_size for target in parent.targets]).T, strict=True))


def load_parent(model: str | Path) -> ParentCheckpoint:
    """Load `model`: a shipped model's name, a model directory or a Uni-Mol checkpoint; or raise `InputError`."""
    path = resolve_model_path(model)
    if path.is_file():
        return ParentCheckpoint(path, (load_unimol(path),), None)
    return ParentCheckpoint(path, load_checkpoint(path).networks, find_metadata(path))
