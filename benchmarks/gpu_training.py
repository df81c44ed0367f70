"""The training throughput of the `paper` preset beside `unimol_tools` with its mixed precision, on one GPU.

    python benchmarks/gpu_training.py SAMPLES --peak-tflops 989 --options none compile+cuda_graphs

SAMPLES is a file from `encoder_samples.py`. The peer's batches are collated and moved to the GPU before it is timed.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from training_speed import build_regression, count_flops_per_sample, parse_options
from unimol_peer import build_loader, load_peer, train_peer, write_random_weights

from ocnet.model.config import PRESETS, TrainSettings
from ocnet.model.device import resolve_device
from ocnet.model.loop import train
from ocnet.model.samples import Samples
from ocnet.model.training.pretraining import AtomRecovery

PAPER_SAMPLE_COUNT = 8_000_000 * 128


def measure_peer(samples: Samples, batch_size: int, device: torch.device) -> float:
    """Return the peer's samples per second, after a warm-up."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        model = load_peer(write_random_weights(Path(directory))).to(device)
        loader = build_loader(model, samples, batch_size, shuffle=True)
        batches = [({name: t.to(device) for name, t in batch.items()}, targets) for batch, targets in loader]
    train_peer(model, batches[:4], device)
    torch.get_device_module(device).synchronize()
    start_s = time.perf_counter()
    train_peer(model, batches, device)
    torch.get_device_module(device).synchronize()
    return len(samples) / (time.perf_counter() - start_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--peak-tflops", type=float, required=True, help="the device's dense bfloat16 rate")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=32, help="in each epoch; the samples are repeated as needed")
    parser.add_argument("--options", nargs="+", default=["none"], help="such as compile+cuda_graphs+fused_attention")
    parser.add_argument("--pretraining", action="store_true", help="time atom recovery, which the peer does not run")
    options = parser.parse_args()
    device, config = resolve_device(options.device), PRESETS["paper"]
    samples = Samples.from_bytes(options.samples.read_bytes())
    samples = samples.take(np.arange(options.steps * options.batch_size) % len(samples))
    flops = count_flops_per_sample(config, samples)
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{device_name}, torch {torch.__version__}, {samples.atom_counts.mean():.0f} atoms on average")

    def print_rate(name: str, rate: float) -> None:
        utilization, days = rate * flops / 1e12 / options.peak_tflops, PAPER_SAMPLE_COUNT / rate / 86_400
        print(
            f"{name:38} {rate:8.1f} samples/s {rate / peer_rate:5.1f}× {utilization:6.1%} of peak {days:6.1f} GPU-days"
        )

    peer_rate = measure_peer(samples, options.batch_size, device)
    print_rate("unimol_tools", peer_rate)
    for flags in options.options:
        torch.cuda.empty_cache()
        objective, examples = build_regression(config, samples)
        if options.pretraining:
            objective.network.head = None
        # The first two epochs compile and capture.
        settings = TrainSettings(3, options.batch_size, "adamw", 1e-4, **parse_options(flags))
        task = AtomRecovery(objective.network) if options.pretraining else objective
        print_rate(f"ocnet, {flags}", train(task, examples, settings, device=device)[-1].samples_per_s)


if __name__ == "__main__":
    main()
