import argparse
from pathlib import Path

import numpy as np
import pytest
import torch

from ocnet.errors import InputError
from ocnet.model.inference import predict
from ocnet.model.samples import Samples
from ocnet.model.unimol import AUTHORS_VOCABULARY, load_unimol

LAYERS, WIDTH, FEED_FORWARD, HEADS, TOKENS = 3, 16, 24, 2, 34
ELEMENTS = [6, 16, 1, 77, 52, 6]  # Te is not in the authors' vocabulary.
POSITIONS = np.random.default_rng(0).normal(3, 1.2, (6, 3))
# The start of the CLS vector that unimol_tools 0.1.6 gives for these atoms and `make_weights`.
EXPECTED_VECTOR = [-1.094201, 0.889213, -0.351979, 1.287671, 0.236163, -0.849429]


def make_weights():
    matrices = {"gbf_proj.linear1": (128, 128), "gbf_proj.linear2": (HEADS, 128)}
    matrices |= {"encoder.emb_layer_norm": (WIDTH,), "encoder.final_layer_norm": (WIDTH,)}
    for layer in (f"encoder.layers.{number}" for number in range(LAYERS)):
        matrices |= {
            f"{layer}.self_attn.in_proj": (3 * WIDTH, WIDTH),
            f"{layer}.self_attn.out_proj": (WIDTH, WIDTH),
            f"{layer}.fc1": (FEED_FORWARD, WIDTH),
            f"{layer}.fc2": (WIDTH, FEED_FORWARD),
            f"{layer}.self_attn_layer_norm": (WIDTH,),
            f"{layer}.final_layer_norm": (WIDTH,),
        }
    shapes = {f"{name}.weight": shape for name, shape in matrices.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in matrices.items()}
    shapes |= {"embed_tokens.weight": (TOKENS, WIDTH), "gbf.means.weight": (1, 128), "gbf.stds.weight": (1, 128)}
    shapes |= {"gbf.mul.weight": (TOKENS**2, 1), "gbf.bias.weight": (TOKENS**2, 1)}
    rng = np.random.default_rng(0)
    return {
        name: torch.tensor(rng.normal(name.startswith("gbf.") or "norm.weight" in name, 0.3, shape)).float()
        for name, shape in shapes.items()
    }


@pytest.fixture
def checkpoint(tmp_path):
    torch.save({"model": make_weights(), "args": argparse.Namespace(lr=[1e-3])}, tmp_path / "weights.pt")
    return tmp_path / "weights.pt"


def test_load_unimol_reproduces_unimol_tools(checkpoint):
    vector = predict([load_unimol(checkpoint)], Samples.one(ELEMENTS, POSITIONS)).embeddings[0, 0]
    np.testing.assert_allclose(vector[:6], EXPECTED_VECTOR, atol=2e-5)


def test_load_unimol_reads_finetuned_checkpoint_with_numpy_metrics(tmp_path):
    weights = {f"mol_model.{name}": tensor for name, tensor in make_weights().items()}
    weights |= {"cm_gbf.means.weight": torch.ones(1, 128), "final_head.linear1.weight": torch.ones(4, 4)}
    extra_state = {"val_loss": np.float64(0.25), "best": np.float32(0.2), "epoch": np.int64(3)}
    torch.save({"model": weights, "extra_state": extra_state}, tmp_path / "weights.pt")
    vector = predict([load_unimol(tmp_path / "weights.pt")], Samples.one(ELEMENTS, POSITIONS)).embeddings[0, 0]
    np.testing.assert_allclose(vector[:6], EXPECTED_VECTOR, atol=2e-5)


def test_load_unimol_uses_adjacent_vocabulary(checkpoint):
    tokens = AUTHORS_VOCABULARY.replace(" C H ", " H C ").split()
    checkpoint.with_name("dict.txt").write_text("\n".join(f"{token} 1" for token in tokens))
    vector = predict([load_unimol(checkpoint)], Samples.one([1, 16, 6, 77, 52, 1], POSITIONS)).embeddings[0, 0]
    np.testing.assert_allclose(vector[:6], EXPECTED_VECTOR, atol=2e-5)
    checkpoint.with_name("dict.txt").write_text("\n".join(tokens[:-1]))
    with pytest.raises(InputError, match="34 tokens"):
        load_unimol(checkpoint)


def test_load_unimol_recognizes_unicore_token_order(tmp_path):
    weights, order = make_weights(), [2, 0, 3, 1, *range(4, TOKENS)]
    weights["embed_tokens.weight"] = weights["embed_tokens.weight"][order]
    weights["embed_tokens.weight"][0] = 0
    for name in ("gbf.mul.weight", "gbf.bias.weight"):
        weights[name] = weights[name].view(TOKENS, TOKENS)[order][:, order].reshape(-1, 1)
    torch.save({"model": weights}, tmp_path / "weights.pt")
    vector = predict([load_unimol(tmp_path / "weights.pt")], Samples.one(ELEMENTS, POSITIONS)).embeddings[0, 0]
    np.testing.assert_allclose(vector[:6], EXPECTED_VECTOR, atol=2e-5)


def test_load_unimol_rejects_executable_pickle(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "made",)

    torch.save({"model": FileCreator()}, tmp_path / "weights.pt")
    with pytest.raises(InputError, match="only tensors and plain data"):
        load_unimol(tmp_path / "weights.pt")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content", [b"", b"smiles,y\nC,1\n", b"PK\x03\x04broken", [1, 2], {"model": {"w": 1}}, torch.ones(3)]
)
def test_load_unimol_rejects_other_files(tmp_path, content):
    path = tmp_path / "weights.pt"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(InputError, match=r"weights\.pt"):
        load_unimol(path)
