"""Inference with an ensemble. It uses float32, so that a prediction does not depend on the rest of its batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ocnet.arrays import Array
from ocnet.model.data.batch import Collator
from ocnet.model.data.bucketing import plan_sorted_batches
from ocnet.model.device import get_max_pair_count
from ocnet.model.examples import Examples
from ocnet.model.nn.network import Network
from ocnet.model.samples import Samples


@dataclass(frozen=True, eq=False)
class NetworkOutputs:
    """The outputs of each member of an ensemble."""

    values: Array  # (networks, samples, targets)
    spreads: Array  # (networks, samples, targets): the expected absolute error, before calibration
    embeddings: Array  # (networks, samples, width)


@torch.inference_mode()
def predict(networks: Sequence[Network], samples: Samples) -> NetworkOutputs:
    """Return the outputs of `networks` for `samples`, in the order of the samples.

    It runs on the device that holds the networks: move them there once, with `network.to(device)`.
    """
    config, device = networks[0].config, next(networks[0].parameters()).device
    widths = len(config.targets), len(config.targets), config.encoder.width
    outputs = [torch.empty(len(networks), len(samples), width, device=device) for width in widths]
    if len(samples):
        for network in networks:
            network.eval()
        collator = Collator(Examples(samples), device, bonds=config.encoder.bonds)
        plan = list(plan_sorted_batches(collator.atom_counts, min(get_max_pair_count(config.encoder, device), 2**21)))
        offset = 0
        for rows, batch in zip(plan, collator.iter_batches(plan), strict=True):
            for member, network in enumerate(networks):
                for output, tensor in zip(outputs, network(batch), strict=True):
                    output[member, offset : offset + len(rows)] = tensor
            offset += len(rows)
        inverse_order = torch.from_numpy(np.argsort(np.concatenate(plan)))
        outputs = [output[:, inverse_order] for output in outputs]
    # The only transfer to the host, so that a GPU does not wait between batches.
    return NetworkOutputs(*(output.cpu().numpy() for output in outputs))
