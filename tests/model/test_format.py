"""Training curves, checkpoints and resume states recorded with format version 1."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ocnet.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ocnet.model.config import TrainSettings
from ocnet.model.loop import train
from ocnet.model.objectives import Regression
from ocnet.model.training.pretraining import AtomRecovery, PropertyRecovery
from ocnet.model.transfer import start_network

# The training and validation error after each epoch.
EXPECTED_CURVES = {
    "regression": [(0.852329, 0.854573), (0.69098, 0.796782), (0.646589, 0.762461), (0.646028, 0.748395)],
    "atom_recovery": [(5.374827, 6.203877), (5.313248, 6.150411), (5.280694, 6.137228), (5.31479, 6.134439)],
    "property_recovery": [(1.667579, 1.772009), (1.645408, 1.755257), (1.630058, 1.756037), (1.615755, 1.764691)],
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """For each objective, the state after two epochs and the final checkpoint."""
    directory = tmp_path_factory.mktemp("training-v1")
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "training-v1.zip", directory)
    return directory


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("name", EXPECTED_CURVES)
def test_train_reproduces_recorded_run(recorded, make_examples, name, resumed):
    examples, expected = make_examples(24), load_checkpoint(recorded / name / "final").networks[0]
    network = start_network(expected.config, examples)
    objective = {
        "regression": lambda: Regression(network, 0.3),
        "atom_recovery": lambda: AtomRecovery(network),
        "property_recovery": lambda: PropertyRecovery(network, examples, 0.3),
    }[name]()
    resume = recorded / name / "state" if resumed else None
    history = train(objective, examples, TrainSettings(4, 8, learning_rate=1e-2), make_examples(8, 1), resume=resume)
    np.testing.assert_allclose([(m.train_error, m.valid_error) for m in history], EXPECTED_CURVES[name], rtol=1e-4)
    torch.testing.assert_close(network.state_dict(), expected.state_dict(), atol=1e-3, rtol=0)


def test_save_checkpoint_writes_recorded_format(recorded, tmp_path):
    source = recorded / "regression" / "final"
    save_checkpoint(Checkpoint(load_checkpoint(source).networks), tmp_path)
    assert (tmp_path / "model.json").read_text() == (source / "model.json").read_text()
    torch.testing.assert_close(*(load_file(d / "weights.safetensors") for d in (tmp_path, source)), atol=0, rtol=0)
