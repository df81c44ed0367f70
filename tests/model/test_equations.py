"""The network against a direct transcription of equations 1–9, without padding, fusion or batching."""

import numpy as np
import pytest
import torch
from torch.nn.functional import gelu

from ocnet.model.config import PRESETS, InputColumns, NetworkConfig
from ocnet.model.inference import predict
from ocnet.model.nn.attention import DensePairState, FactorizedPairState
from ocnet.model.nn.embedding import CLS, SPECIAL_TOKENS
from ocnet.model.nn.network import Network
from ocnet.model.samples import SOLVENT, Samples


def compute_initial_pairs(weights, tokens, positions):
    count = len(tokens)
    kernel = torch.empty(count, count, len(weights.centers))
    for i in range(count):
        for j in range(count):
            distance = torch.linalg.norm(positions[i] - positions[j])  # (2)
            transformed = weights.scale[tokens[i], tokens[j]] * distance + weights.shift[tokens[i], tokens[j]]
            kernel[i, j] = torch.exp(-0.5 * ((transformed - weights.centers) / (weights.widths.abs() + 1e-5)) ** 2)
    return weights.to_heads(gelu(weights.hidden(kernel)))


@torch.no_grad()
def evaluate_equations(network, sample):
    encoder, config = network.encoder, network.config.encoder
    tokens = [CLS] + [len(SPECIAL_TOKENS) + config.elements.index(z) for z in sample.elements]
    x = encoder.first_norm(encoder.atoms.token_vectors[tokens])  # (1), (3)

    solute = 1 + int((sample.parts != SOLVENT).sum())
    atoms = torch.tensor(sample.positions_angstrom)
    positions = torch.cat([atoms[: solute - 1].mean(0, keepdim=True), atoms])
    pairs = torch.zeros(len(tokens), len(tokens), config.heads)
    for block in (slice(solute), slice(solute, None)):  # (4)
        pairs[block, block] = compute_initial_pairs(encoder.pairs, tokens[block], positions[block])

    d_k = config.width // config.heads
    for layer in encoder.layers:
        q, k, v = (matrix.split(d_k, 1) for matrix in layer.to_qkv(layer.attention_norm(x)).chunk(3, 1))
        products = [q[h] @ k[h].T / d_k**0.5 for h in range(config.heads)]
        heads = [torch.softmax(products[h] + pairs[..., h], 1) @ v[h] for h in range(config.heads)]
        x = x + layer.from_heads(torch.cat(heads, 1))  # (5)
        x = x + layer.mlp(layer.mlp_norm(x))  # (6)
        pairs = pairs + torch.stack(products, -1)  # (7)
    cls, head = encoder.last_norm(x)[0], network.head

    branches, matrices = [gelu(head.from_molecule(cls))], [head.hidden.weight]  # (8)
    if head.features is not None:  # (9)
        branches.append(gelu(head.features(torch.tensor(sample.features[0]))))
        matrices.append(head.from_features.weight)
    y = head.value(gelu(torch.cat(matrices, 1) @ torch.cat(branches) + head.hidden.bias))
    return cls.numpy(), (head.scaler.mean + head.scaler.deviation * y).numpy()


@pytest.mark.parametrize(("layers", "features"), [(15, ()), (2, ("f", "g"))])
def test_paper_preset_follows_equations(make_network, make_samples, layers, features):
    network = make_network("paper", InputColumns(features=features), perturbed=True, layers=layers)
    solution = make_samples(7).append_solvents(make_samples(3, seed=1), np.array([0]))
    samples = [make_samples(6), solution, make_samples(12, dimer=True)]
    outputs = predict([network], Samples.concatenate(samples))
    for row, sample in enumerate(samples):
        cls, values = evaluate_equations(network, sample)
        np.testing.assert_allclose(outputs.embeddings[0, row], cls, atol=1e-4)
        np.testing.assert_allclose(outputs.values[0, row], values, rtol=1e-4, atol=1e-5)


def test_paper_preset_has_47_million_parameters():
    with torch.device("meta"):
        network = Network(NetworkConfig(PRESETS["paper"]))
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == 47


def test_factorized_pair_state_matches_dense_in_outputs_and_gradients():
    rng = torch.Generator().manual_seed(0)
    bias = torch.randn(2, 3, 5, 5, generator=rng, requires_grad=True)
    layers = torch.randn(4, 3, 2, 3, 5, 8, generator=rng, requires_grad=True)
    results = []
    for pairs in (DensePairState(bias), FactorizedPairState.from_bias(bias)):
        for qkv in layers:
            attended, pairs = pairs.attend(*qkv)
        results.append([attended, pairs.to_dense(), *torch.autograd.grad(attended.square().sum(), [bias, layers])])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
