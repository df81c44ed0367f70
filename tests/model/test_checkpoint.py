import json
from dataclasses import replace

import numpy as np
import pytest

from ocnet.errors import InputError
from ocnet.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ocnet.model.config import PRESETS, NetworkConfig
from ocnet.model.examples import Examples
from ocnet.model.inference import predict
from ocnet.model.transfer import start_network


@pytest.mark.parametrize(("half_precision", "tolerance"), [(False, 0), (True, 1e-3)])
def test_checkpoint_round_trip_preserves_predictions(make_network, make_samples, tmp_path, half_precision, tolerance):
    networks, samples = (make_network(perturbed=True), make_network()), make_samples(5, 9)
    save_checkpoint(Checkpoint(networks, {"recipe": "graph"}), tmp_path, half_precision)
    loaded = load_checkpoint(tmp_path)
    assert (loaded.metadata, loaded.networks[1].config) == ({"recipe": "graph"}, networks[0].config)
    expected = predict(networks, samples).values
    np.testing.assert_allclose(predict(loaded.networks, samples).values, expected, rtol=tolerance)


def test_load_checkpoint_rejects_damaged_or_newer_model(make_network, tmp_path):
    with pytest.raises(InputError, match=r"model\.json"):
        load_checkpoint(tmp_path)
    save_checkpoint(Checkpoint((make_network(),)), tmp_path)
    weights, manifest = tmp_path / "weights.safetensors", tmp_path / "model.json"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a usable"):
        load_checkpoint(tmp_path)
    manifest.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_checkpoint(tmp_path)


def test_start_network_with_new_columns_reproduces_parent(make_network, make_examples):
    parent, examples = make_network(perturbed=True), make_examples(20, seed=5)
    f, g = examples.samples.features.T
    samples = replace(examples.samples, features=np.stack([g, 100 * f * g, f], 1))
    inputs = replace(parent.config.inputs, features=("g", "new", "f"))
    config = NetworkConfig(parent.config.encoder, inputs, ("color", "yield"))
    child = start_network(config, Examples(samples, examples.targets[:, ::-1]), parent)
    expected = predict([parent], examples.samples).values[0, :, 1]
    np.testing.assert_allclose(predict([child], samples).values[0, :, 0], expected, rtol=1e-5)


def test_start_network_rejects_parent_of_other_shape(make_network, make_examples):
    parent = make_network()
    with pytest.raises(InputError, match="another encoder"):
        start_network(replace(parent.config, encoder=PRESETS["small"]), make_examples(5), parent)


def test_predict_accepts_empty_samples(make_network, make_samples):
    assert predict([make_network()], make_samples(3).take(slice(0))).values.shape == (1, 0, 2)
