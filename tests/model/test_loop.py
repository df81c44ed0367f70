import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from ocnet.errors import InputError
from ocnet.model.config import InputColumns, TrainSettings
from ocnet.model.data.stream import BatchStream
from ocnet.model.device import CPU
from ocnet.model.examples import Examples, Shard
from ocnet.model.inference import predict
from ocnet.model.loop import compute_learning_rate, train
from ocnet.model.nn.embedding import compute_distance_matrix
from ocnet.model.objectives import Regression
from ocnet.model.samples import Samples
from ocnet.model.training.pretraining import AtomRecovery, PropertyRecovery

EXACT = TrainSettings(epochs=2, batch_size=8, precision="float32")


def split_shards(examples, rows):
    parts = [slice(start, start + rows) for start in range(0, len(examples), rows)]
    return [Shard(len(examples.take(part)), partial(examples.take, part)) for part in parts]


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_train_fits_sparse_targets_in_their_units(make_network, make_examples, optimizer):
    examples, unseen, network = make_examples(320), make_examples(60, seed=1), make_network()
    examples.targets[::3, 0] = examples.targets[1::3, 1] = np.nan
    train(Regression(network), examples, TrainSettings(10, 16, optimizer, learning_rate=4e-3))
    errors = abs(predict([network], unseen.samples).values[0] - unseen.targets).mean(0)
    assert (errors < 0.35 * unseen.targets.std(0)).all()


@pytest.mark.parametrize(("offset", "bound", "expected"), [(1, -1, 0), (-1, -1, 1), (1, 1, 1), (-1, 1, 0), (1, 0, 1)])
def test_regression_penalizes_only_violated_bounds(make_network, make_examples, offset, bound, expected):
    network, samples = make_network(), make_examples(4).samples
    targets = predict([network], samples).values[0] + offset * network.head.scaler.deviation.numpy()
    examples = Examples(samples, targets, bounds=np.full(targets.shape, bound))
    batch = next(BatchStream(split_shards(examples, 4), EXACT, CPU, bonds=True).iter_batches(0))
    assert Regression(network)(batch, batch)[1].tolist() == pytest.approx([expected] * 4, abs=1e-4)


def test_drop_computed_trains_graph_only_mode_with_larger_spread(make_network, make_examples):
    examples, unseen, network = make_examples(320), make_examples(60, seed=1), make_network()
    train(Regression(network, drop_computed=0.4), examples, TrainSettings(12, 16, learning_rate=4e-3))
    full, graph_only = (predict([network], samples) for samples in (unseen.samples, unseen.samples.without_computed()))
    assert abs(graph_only.values[0] - unseen.targets)[:, 0].mean() < 0.35 * unseen.targets[:, 0].std()
    # The second target is one of the masked inputs.
    assert graph_only.spreads[0, :, 1].mean() > 2 * full.spreads[0, :, 1].mean()


def test_atom_recovery_learns_elements_and_bond_lengths(make_network):
    # Two diatomics: the unmasked atom determines the masked one's element, and the bond length.
    diatomics = [
        Samples.one(elements, [[0, 0, 0], [0, 0, length]], bonds=[(0, 1)])
        for elements, length in (([6, 8], 1.2), ([16, 17], 2.0))
    ]
    examples = Examples(Samples.concatenate(diatomics * 64))
    objective = AtomRecovery(make_network(inputs=InputColumns(), targets=()))
    train(objective, examples, TrainSettings(16, 16, learning_rate=4e-3))

    batch = next(
        BatchStream(split_shards(examples, 128), TrainSettings(batch_size=128), CPU, bonds=True).iter_batches(0)
    )
    inputs = objective.corrupt(batch, torch.Generator().manual_seed(1))
    logits, _, distances = objective.recover(inputs)
    tokens = objective.network.encoder.atoms.token_of_element[batch.elements.long()]
    assert (logits.argmax(-1) == tokens)[inputs.elements != batch.elements].float().mean() > 0.9
    expected, noisy = (compute_distance_matrix(b.positions_angstrom)[:, 0, 1] for b in (batch, inputs))
    assert (distances[:, 0, 1] - expected).abs().mean() < 0.4 * (noisy - expected).abs().mean()


def test_property_recovery_lowers_validation_error(make_network, make_examples):
    def make_learnable(examples):
        elements, counts = examples.samples.elements[:, None], examples.samples.atom_counts[:, None]
        samples = replace(examples.samples, atom_values=1.0 * (elements == [6, 7]), molecule_values=1.0 * counts)
        return Examples(samples, examples.targets[:, :1])

    examples, network = make_learnable(make_examples(96)), make_network(targets=())
    initial_weight = copy.deepcopy(network.encoder.layers[0].to_qkv.weight)
    history = train(
        PropertyRecovery(network, examples, drop_positions=0.3),
        examples,
        TrainSettings(5, 8, learning_rate=3e-3, warmup=0.3),
        valid=make_learnable(make_examples(40, seed=1)),
    )
    assert history[-1].valid_error < 0.7 * history[0].valid_error
    assert not torch.equal(initial_weight, network.encoder.layers[0].to_qkv.weight)


def test_pretraining_masks_its_targets(make_network, make_examples):
    examples, network = make_examples(64), make_network(targets=())
    batch = next(BatchStream(split_shards(examples, 64), TrainSettings(batch_size=64), CPU, bonds=True).iter_batches(0))
    inputs = AtomRecovery(network).corrupt(batch, torch.Generator().manual_seed(0))
    masked, displacements = (
        inputs.elements != batch.elements,
        (inputs.positions_angstrom - batch.positions_angstrom).abs(),
    )
    assert masked.any(1).all()
    assert 0.12 < masked.sum() / (batch.elements != 0).sum() < 0.24
    assert (displacements[~masked] == 0).all()
    assert 0.9 < displacements.max() <= 1.0001
    # A masked atom's types would reveal its element.
    retyped = inputs._replace(atom_types=inputs.atom_types.masked_fill(masked[..., None], 0))
    assert torch.equal(network(inputs)[2], network(retyped)[2])
    for corrupted in (inputs, PropertyRecovery(network, examples).corrupt(batch, torch.Generator())):
        assert corrupted.atom_values.isnan().all()
        assert corrupted.molecule_values.isnan().all()


@pytest.mark.parametrize(("keep_best", "index"), [(True, 0), (False, -1)])
def test_train_keeps_best_or_last_weights(make_network, make_examples, keep_best, index):
    examples, network = make_examples(96), make_network()
    opposite = Examples(examples.samples, 2 * examples.targets.mean(0) - examples.targets)
    history = train(Regression(network), examples, replace(EXACT, epochs=3), valid=opposite, keep_best=keep_best)
    errors = abs(predict([network], opposite.samples).values[0] - opposite.targets)
    assert (errors / network.head.scaler.deviation.numpy()).mean() == pytest.approx(
        history[index].valid_error, rel=1e-4
    )
    assert history[-1].valid_error > history[0].valid_error


@pytest.mark.parametrize("stop", [2, 5, 8])
def test_resumed_run_reproduces_weights(make_network, make_examples, tmp_path, stop):
    shards, settings = split_shards(make_examples(38), 16), replace(EXACT, report_every=1)
    uninterrupted, stopped, resumed = (AtomRecovery(make_network(targets=(), dropout=0.1)) for _ in range(3))

    def interrupt_at_stop(metrics, save):
        if metrics.step == stop:
            save(tmp_path)
            raise KeyboardInterrupt

    expected = train(uninterrupted, shards, settings)
    with pytest.raises(KeyboardInterrupt):
        train(stopped, shards, settings, on_progress=interrupt_at_stop)
    history = train(resumed, shards, settings, on_progress=lambda _, save: save(tmp_path), resume=tmp_path)
    assert [metrics.train_error for metrics in history] == [metrics.train_error for metrics in expected]
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), atol=0, rtol=0)


def test_batch_stream_yields_every_sample_once_per_epoch_in_new_order(make_examples):
    examples = Examples(make_examples(38).samples, np.arange(38.0)[:, None])
    stream = BatchStream(split_shards(examples, 16), EXACT, CPU, bonds=False)
    first, second = torch.cat([batch.targets[:, 0] for batch in stream.iter_batches(0)]).view(2, 38).tolist()
    assert sorted(first) == sorted(second) == list(range(38))
    assert first != second


def test_microbatches_give_same_update(make_network, make_examples, monkeypatch):
    whole, microbatched = Regression(make_network()), Regression(make_network())
    settings = replace(EXACT, optimizer="adamw")
    train(whole, make_examples(8), settings)
    monkeypatch.setattr("ocnet.model.training.learner.get_max_pair_count", lambda *_: 500)
    train(microbatched, make_examples(8), settings)
    torch.testing.assert_close(microbatched.state_dict(), whole.state_dict(), atol=2e-5, rtol=0)


def test_dimers_of_350_heavy_atoms_train(make_network, make_samples):
    examples = Examples(make_samples(350, 350, dimer=True), np.array([[0.0, 400.0], [1.0, 600.0]]))
    history = train(Regression(make_network()), examples, replace(EXACT, epochs=3))
    assert history[-1].train_error < history[0].train_error


def test_learning_rate_warms_up_then_decays():
    rates = [
        compute_learning_rate(TrainSettings(learning_rate=1e-3, warmup=0.1), step, 1000) for step in range(1, 1001)
    ]
    assert (np.argmax(rates) + 1, max(rates)) == (100, pytest.approx(1e-3))
    assert 0 < rates[0] < 2e-5
    assert 0 < rates[-1] < 2e-6


def test_train_history_divergence_and_empty_data(make_network, make_examples):
    with pytest.raises(InputError, match="diverged"):
        train(Regression(make_network()), make_examples(24), replace(EXACT, learning_rate=1e30))
    with pytest.raises(InputError, match="no training examples"):
        train(Regression(make_network()), [], EXACT)


@pytest.mark.parametrize(
    "invalid", [{"epochs": 0}, {"learning_rate": float("nan")}, {"warmup": 1}, {"weight_decay": -1}]
)
def test_train_settings_name_invalid_field(invalid):
    with pytest.raises(InputError, match=next(iter(invalid))):
        TrainSettings(**invalid)
