"""The encoder of `unimol_tools`, with random weights, as a peer. It writes a log into the working directory."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ocnet.model.samples import Samples
from ocnet.model.unimol import ATOMIC_NUMBERS, AUTHORS_VOCABULARY

SYMBOLS = {number: symbol for symbol, number in ATOMIC_NUMBERS.items()}


def load_peer(weights_path: Path) -> Any:
    # The peer decorates one function with TorchScript, which recent torch releases no longer have.
    vars(torch.jit).setdefault("script", lambda function: function)
    from unimol_tools.models import UniMolModel

    # With an explicit path it downloads nothing.
    return UniMolModel(output_dim=1, pretrained_model_path=str(weights_path))


def write_random_weights(directory: Path) -> Path:
    (directory / "dict.txt").write_text("\n".join(AUTHORS_VOCABULARY.split()))
    torch.save({"model": {}}, path := directory / "random.pt")
    torch.manual_seed(0)
    weights = load_peer(path).state_dict()
    torch.save({"model": {name: w + 0.01 * torch.randn_like(w) for name, w in weights.items()}}, path)
    return path


def build_loader(model: Any, samples: Samples, batch_size: int, shuffle: bool) -> Any:
    """Return the peer's own data loader for `samples`, with random targets."""
    from unimol_tools.data.conformer import coords2unimol

    offsets = np.cumsum(samples.atom_counts)[:-1]
    molecules = zip(np.split(samples.elements, offsets), np.split(samples.positions_angstrom, offsets), strict=True)
    rng = np.random.default_rng(0)
    rows: Any = [
        (coords2unimol([SYMBOLS[z] for z in elements], positions, model.dictionary, 999, False), [rng.normal()])
        for elements, positions in molecules
    ]
    return torch.utils.data.DataLoader(rows, batch_size, shuffle, collate_fn=model.batch_collate_fn)


def train_peer(model: Any, batches: Any, device: torch.device) -> None:
    """Take one step for each of `batches` as the peer's trainer does, which on a GPU is in float16."""
    is_gpu = device.type == "cuda"
    optimizer = torch.optim.Adam(model.train().parameters(), 1e-4, eps=1e-6)
    scaler = torch.amp.GradScaler("cuda", enabled=is_gpu)
    for batch, targets in batches:
        optimizer.zero_grad()
        with torch.autocast(device.type, enabled=is_gpu):
            outputs = model(**{name: tensor.to(device) for name, tensor in batch.items()})
            loss = torch.nn.functional.mse_loss(outputs, targets.float().to(device))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        scaler.step(optimizer)
        scaler.update()
