"""The `paper` preset beside the encoder of `unimol_tools`, with the same random weights, on one CPU core.

    python benchmarks/unimol_encoder.py SAMPLES

SAMPLES is a file from `encoder_samples.py`. Each figure is measured in a new process.
"""

import argparse
import contextlib
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from unimol_peer import build_loader, load_peer, train_peer, write_random_weights

from ocnet.model.config import NetworkConfig, TrainSettings
from ocnet.model.device import CPU
from ocnet.model.examples import Examples
from ocnet.model.inference import predict
from ocnet.model.loop import train
from ocnet.model.objectives import Regression
from ocnet.model.samples import Samples
from ocnet.model.transfer import start_network
from ocnet.model.unimol import load_unimol

Workload = Callable[[], Any]


def prepare_peer(weights_path: Path, samples: Samples, batch_size: int, is_training: bool) -> Workload:
    model = load_peer(weights_path).eval()
    loader = build_loader(model, samples, batch_size, is_training)

    @torch.no_grad()
    def compute_embeddings() -> np.ndarray:
        return torch.cat([model(**batch, return_repr=True) for batch, _ in loader]).numpy()

    return (lambda: train_peer(model, loader, CPU)) if is_training else compute_embeddings


def prepare_ocnet(weights_path: Path, samples: Samples, batch_size: int, is_training: bool) -> Workload:
    network = load_unimol(weights_path)
    if not is_training:
        return lambda: predict([network], samples).embeddings[0]
    examples = Examples(samples, np.random.default_rng(0).normal(size=(len(samples), 1)))
    objective = Regression(start_network(NetworkConfig(network.config.encoder, targets=("y",)), examples, network))
    return lambda: train(objective, examples, TrainSettings(1, batch_size, "adamw", 1e-4))


def measure_workload(prepare: Callable[..., Workload], *arguments: Any) -> tuple[float, float, Any]:
    """Return the CPU seconds, the peak memory of the process in GB, and the result."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    workload = prepare(*arguments)
    start_s = time.process_time()
    result = workload()
    return time.process_time() - start_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, result


def build_dimers(count: int, atom_count: int) -> Samples:
    """Return random carbon clusters: the cost depends only on `atom_count`."""
    positions = np.random.default_rng(0).normal(0, 5, (count, atom_count, 3))
    return Samples.concatenate([Samples.one(np.full(atom_count, 6), cluster) for cluster in positions])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--molecules", type=int, default=96)
    parser.add_argument("--batch-size", type=int, default=16, help="for training; at 16 the peer needs 13 GB")
    parser.add_argument("--dimers", type=int, default=2, help="in the one batch whose memory is measured")
    options = parser.parse_args()
    molecules = Samples.from_bytes(options.samples.read_bytes()).take(slice(options.molecules))
    counts = molecules.atom_counts
    print(f"{len(counts)} molecules of {counts.min()} to {counts.max()} atoms, {counts.mean():.0f} on average")

    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        weights_path = pool.apply(write_random_weights, [Path(directory)])
        for task, samples, *arguments in (
            ("inference", molecules, 32, False),
            ("training", molecules, options.batch_size, True),
            ("300-atom dimers", build_dimers(options.dimers, 300), options.dimers, True),
        ):
            peer, ocnet = (
                pool.apply(measure_workload, [prepare, weights_path, samples, *arguments])
                for prepare in (prepare_peer, prepare_ocnet)
            )
            for name, (cpu_s, peak_gb, _) in (("unimol_tools", peer), ("ocnet", ocnet)):
                print(
                    f"{task:16} {name:13} {len(samples) / cpu_s:6.2f}/s ({peer[0] / cpu_s:.1f}×)  "
                    f"peak {peak_gb:5.2f} GB ({peak_gb / peer[1]:.2f}×)"
                )
            if task == "inference":
                print(f"largest difference between the embeddings: {abs(peer[2] - ocnet[2]).max():.1e}")


if __name__ == "__main__":
    main()
