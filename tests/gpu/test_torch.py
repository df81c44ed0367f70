"""Compares training and inference on `OCNET_TEST_DEVICE` with the CPU. Needs only torch, NumPy and safetensors.

`make test-gpu` runs it on CUDA. `make test` runs the same logic on the CPU.
"""

import copy
import os
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from ocnet.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ocnet.model.config import PRESETS, InputColumns, NetworkConfig, TrainSettings
from ocnet.model.data.batch import Batch, Collator
from ocnet.model.device import CPU, resolve_device
from ocnet.model.examples import Examples
from ocnet.model.inference import predict
from ocnet.model.loop import train
from ocnet.model.objectives import Regression
from ocnet.model.samples import Samples
from ocnet.model.training.pretraining import AtomRecovery, PropertyRecovery
from ocnet.model.transfer import start_network

DEVICE = resolve_device(os.environ.get("OCNET_TEST_DEVICE", "cpu"))
IS_GPU = DEVICE.type == "cuda"
INPUTS = InputColumns(atom_types=(4,), atom_values=("charge",), molecule_values=("gap",), features=("feature",))
OBJECTIVES = ("regression", "atom_recovery", "property_recovery")
SETTINGS = TrainSettings(epochs=3, batch_size=8, precision="float32")


def build_examples(count, max_atom_count):
    """Return random chains, every third with a solvent, whose target is their carbon fraction."""
    rng = np.random.default_rng(0)
    chains = [
        Samples.one(
            rng.choice([1, 6, 7, 16, 77], size),
            rng.normal(0, size ** (1 / 3), (size, 3)),
            atom_types=rng.integers(0, 4, size),
            atom_values=rng.normal(size=size),
            bonds=[(index, index + 1) for index in range(size - 1)],
            molecule_values=rng.normal(),
            features=rng.normal(),
        )
        for size in (3, *rng.integers(4, max_atom_count, count))
    ]
    samples = Samples.concatenate(chains[1:]).append_solvents(chains[0], np.where(np.arange(count) % 3, -1, 0))
    return Examples(samples, np.array([[np.mean(chain.elements == 6)] for chain in chains[1:]]))


EXAMPLES = build_examples(36, 40 if IS_GPU else 12)


def build_objective(name="regression", preset="tiny", dropout=0.0, masked_fraction=0.0):
    """Return an objective with perturbed weights. By default it draws no random numbers, which differ by device."""
    config = replace(PRESETS[preset], dropout=dropout, layers=PRESETS[preset].layers if IS_GPU else 2)
    network = start_network(NetworkConfig(config, INPUTS, ("carbon",) if name == "regression" else ()), EXAMPLES)
    rng = torch.Generator().manual_seed(1)
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn(parameter.shape, generator=rng)
    if name == "atom_recovery":
        return AtomRecovery(network)
    if name == "regression":
        return Regression(network, masked_fraction)
    return PropertyRecovery(network, EXAMPLES, masked_fraction)


def compute_loss_and_gradient(objective, batches, device, fused_attention=False, bfloat16=False):
    objective = copy.deepcopy(objective).to(device)
    objective.network.encoder.fused_attention = fused_attention
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        loss, _ = objective(*(Batch(*(tensor.to(device) for tensor in batch)) for batch in batches))
    loss.sum().backward()
    return loss.detach().cpu(), torch.cat([parameter.grad.flatten() for parameter in objective.parameters()]).cpu()


def compute_curve(objective, settings=SETTINGS, device=DEVICE, **arguments):
    history = train(objective, EXAMPLES, settings, EXAMPLES.take(slice(8)), device=device, **arguments)
    return np.array([(metrics.train_error, metrics.valid_error) for metrics in history])


class DeviceTest(unittest.TestCase):
    def assert_close(self, actual, expected, tolerance):
        actual, expected = np.asarray(actual, float), np.asarray(expected, float)
        self.assertLess(np.linalg.norm(actual - expected) / np.linalg.norm(expected), tolerance)

    def test_predict_matches_cpu(self):
        for preset in PRESETS:
            with self.subTest(preset=preset):
                network = build_objective(preset=preset).network
                samples = Samples.concatenate([EXAMPLES.samples, EXAMPLES.samples.take(slice(4)).without_computed()])
                expected = predict([network], samples)
                # In reverse order, so that the comparison is not trivial on the CPU.
                actual = predict([network.to(DEVICE)], samples.take(slice(None, None, -1)))
                for name in ("values", "spreads", "embeddings"):
                    self.assert_close(getattr(actual, name)[:, ::-1], getattr(expected, name), 1e-4)

    def test_losses_and_gradients_match_cpu(self):
        batch = next(Collator(EXAMPLES, CPU, bonds=True).iter_batches([np.arange(6 if IS_GPU else 3)]))
        for preset, name in product(PRESETS, OBJECTIVES):
            objective = build_objective(name, preset, masked_fraction=0.4)
            batches = objective.corrupt(batch, torch.Generator().manual_seed(0)), batch
            expected_loss, expected_gradient = compute_loss_and_gradient(objective, batches, CPU)
            # A CPU without bfloat16 instructions emulates them slowly.
            precisions = (False, True) if IS_GPU or preset == "tiny" else (False,)
            for fused_attention, bfloat16 in product((False, True), precisions):
                with self.subTest(preset=preset, objective=name, fused_attention=fused_attention, bfloat16=bfloat16):
                    loss, gradient = compute_loss_and_gradient(objective, batches, DEVICE, fused_attention, bfloat16)
                    self.assert_close(loss, expected_loss, 0.03 if bfloat16 else 1e-4)
                    self.assert_close(gradient, expected_gradient, 0.15 if bfloat16 else 1e-3)

    def test_training_curve_matches_cpu(self):
        for name, optimizer in product(("regression", "property_recovery"), ("muon", "adamw")):
            settings = replace(SETTINGS, optimizer=optimizer)
            expected = compute_curve(build_objective(name), settings, CPU)
            for precision, tolerance in (("float32", 5e-3), ("bfloat16", 0.1)):
                with self.subTest(objective=name, optimizer=optimizer, precision=precision):
                    actual = compute_curve(build_objective(name), replace(settings, precision=precision))
                    self.assert_close(actual, expected, tolerance)

    @unittest.skipUnless(IS_GPU, "CUDA graphs need a GPU")
    def test_cuda_graphs_match_eager_steps(self):
        for name, fused_attention in product(OBJECTIVES, (False, True)):
            with self.subTest(objective=name, fused_attention=fused_attention):
                settings = replace(SETTINGS, fused_attention=fused_attention)
                expected, actual = (
                    compute_curve(
                        build_objective(name, dropout=0.1, masked_fraction=0.3), replace(settings, cuda_graphs=graphs)
                    )
                    for graphs in (False, True)
                )
                self.assert_close(actual, expected, 5e-3)

    def test_compiled_steps_match_eager_steps(self):
        expected = compute_curve(build_objective("atom_recovery"))
        # On the CPU the graphs are traced but not lowered, which would need a C++ compiler.
        with torch.compiler.set_stance("default", force_backend=None if IS_GPU else "eager"):
            for cuda_graphs in (False, True) if IS_GPU else (False,):
                with self.subTest(cuda_graphs=cuda_graphs):
                    settings = replace(SETTINGS, compile=True, cuda_graphs=cuda_graphs)
                    self.assert_close(compute_curve(build_objective("atom_recovery"), settings), expected, 5e-3)

    def test_resumed_run_matches_uninterrupted_run(self):
        for cuda_graphs, resume_device in {(False, DEVICE), (IS_GPU, DEVICE), (False, CPU)}:
            with self.subTest(cuda_graphs=cuda_graphs, device=resume_device), tempfile.TemporaryDirectory() as name:
                settings = replace(SETTINGS, cuda_graphs=cuda_graphs)
                dropout = 0.1 if resume_device == DEVICE else 0.0
                expected = compute_curve(
                    build_objective(dropout=dropout),
                    settings,
                    on_progress=lambda metrics, save: metrics.epoch == 1 and save(Path(name)),
                )
                actual = compute_curve(build_objective(dropout=dropout), settings, resume_device, resume=Path(name))
                self.assert_close(actual, expected, 5e-3)

    def test_threads_train_independently(self):
        settings = replace(SETTINGS, cuda_graphs=IS_GPU)
        expected = compute_curve(build_objective(dropout=0.1), settings)
        objectives = [build_objective(dropout=0.1) for _ in range(3)]
        with ThreadPoolExecutor(3) as pool:
            for actual in pool.map(lambda objective: compute_curve(objective, settings), objectives):
                self.assert_close(actual, expected, 5e-3)

    def test_process_group_of_one_rank_matches_plain_run(self):
        expected = {name: compute_curve(build_objective(name)) for name in OBJECTIVES}
        os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        store = distributed.HashStore()
        distributed.init_process_group("nccl" if IS_GPU else "gloo", store=store, rank=0, world_size=1)
        self.addCleanup(distributed.destroy_process_group)
        for name in OBJECTIVES:
            with self.subTest(objective=name):
                self.assert_close(compute_curve(build_objective(name)), expected[name], 5e-3)

    def test_checkpoint_saved_from_device_loads_on_cpu(self):
        network = build_objective().network.to(DEVICE)
        with tempfile.TemporaryDirectory() as name:
            save_checkpoint(Checkpoint((network,)), Path(name))
            actual = predict(load_checkpoint(Path(name)).networks, EXAMPLES.samples).values
        self.assert_close(actual, predict([network], EXAMPLES.samples).values, 1e-4)
