"""A reader of Uni-Mol checkpoints, the format in which the paper's authors publish their weights."""

import argparse
import math
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ocnet.errors import InputError
from ocnet.model.config import EncoderConfig, NetworkConfig
from ocnet.model.nn.network import Network

_SYMBOLS = """H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr
Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt
Au Hg Tl Pb Bi Po At Rn"""
ATOMIC_NUMBERS = {symbol: number for number, symbol in enumerate(_SYMBOLS.split(), 1)}
_SPECIAL_TOKEN_NAMES = ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]")  # in the order of `SPECIAL_TOKENS`
AUTHORS_VOCABULARY = (
    "[PAD] [CLS] [SEP] [UNK] C H N S O F Se Si B Br Cl Ir P Ge I Pt Na K Al Ca Sn As Hg Fe Zn Cr Gd Au Li"
)

# The encoder's attribute path for each Uni-Mol module.
_MODULE_NAMES = {
    r"encoder\.emb_layer_norm": "first_norm",
    r"encoder\.final_layer_norm": "last_norm",
    r"encoder\.(layers\.\d+)\.self_attn_layer_norm": r"\1.attention_norm",
    r"encoder\.(layers\.\d+)\.self_attn\.in_proj": r"\1.to_qkv",
    r"encoder\.(layers\.\d+)\.self_attn\.out_proj": r"\1.from_heads",
    r"encoder\.(layers\.\d+)\.final_layer_norm": r"\1.mlp_norm",
    r"encoder\.(layers\.\d+)\.fc1": r"\1.mlp.0",
    r"encoder\.(layers\.\d+)\.fc2": r"\1.mlp.2",
    r"gbf_proj\.linear1": "pairs.hidden",
    r"gbf_proj\.linear2": "pairs.to_heads",
}


class _IgnoredValue:
    """Replaces the NumPy scalars of a checkpoint's training statistics, so that no NumPy constructor runs."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


# Beside its weights, a Uni-Core checkpoint holds the run's arguments and metrics.
_SAFE_GLOBALS: list[Any] = [
    argparse.Namespace,
    *(
        (_IgnoredValue, name)
        for name in ("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype")
    ),
]


def load_unimol(path: Path) -> Network:
    """Return the encoder of the pretrained or fine-tuned checkpoint at `path`, without any head.

    The vocabulary is the `dict.txt` beside the file, or else the authors'.

    Raises:
        InputError: The file is unreadable, would run code, has no Uni-Mol encoder or does not match the vocabulary.
    """
    try:
        with torch.serialization.safe_globals(_SAFE_GLOBALS):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is not a checkpoint of only tensors and plain data, so it was not loaded.") from error
    except (OSError, EOFError, RuntimeError, LookupError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a Uni-Mol checkpoint: {error}") from error
    try:
        state = stored.get("model") or stored.get("model_state_dict") or stored
        # The authors' fine-tuned models keep the encoder under this prefix.
        weights = {key.removeprefix("mol_model."): tensor for key, tensor in state.items()}
        return _convert_encoder(weights, _read_vocabulary(path, weights["embed_tokens.weight"]))
    except (AttributeError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold a Uni-Mol encoder with a Gaussian kernel: {error}") from error


def _read_vocabulary(path: Path, token_vectors: Tensor) -> list[str]:
    vocabulary_path = path.with_name("dict.txt")
    lines = vocabulary_path.read_text().splitlines() if vocabulary_path.exists() else AUTHORS_VOCABULARY.split()
    tokens = list(dict.fromkeys([*(line.split()[0] for line in lines if line.strip()), "[MASK]"]))
    token_count = len(token_vectors)
    if len(tokens) != token_count or not set(_SPECIAL_TOKEN_NAMES) <= set(tokens):
        raise InputError(f"{path} has {token_count} tokens. Put its training vocabulary at {vocabulary_path}.")
    # Uni-Core, which the authors train with, numbers tokens in file order; unimol_tools 0.1.6 reorders the first four.
    # The padding row is never trained, so it is zero.
    if token_vectors[tokens.index("[PAD]")].any():
        return list(dict.fromkeys(["[CLS]", "[UNK]", "[PAD]", "[SEP]", *tokens]))
    return tokens


def _convert_encoder(source: dict[str, Tensor], tokens: list[str]) -> Network:
    state = {
        match.expand(name) + match["kind"]: tensor.float()
        for key, tensor in source.items()
        for pattern, name in _MODULE_NAMES.items()
        if (match := re.fullmatch(pattern + r"(?P<kind>\.weight|\.bias)", key))
    }
    symbols = [token for token in tokens if token in ATOMIC_NUMBERS]
    rows = [tokens.index(token) for token in (*_SPECIAL_TOKEN_NAMES, *symbols)]
    state["atoms.token_vectors"] = source["embed_tokens.weight"][rows]
    for name, table in (("scale", "mul"), ("shift", "bias")):
        state[f"pairs.{name}"] = source[f"gbf.{table}.weight"].view(len(tokens), -1)[rows][:, rows]
    for name, table in (("centers", "means"), ("widths", "stds")):
        state[f"pairs.{name}"] = source[f"gbf.{table}.weight"][0].float()
    # Uni-Mol's Gaussians have unit area, with π rounded as here; the encoder's have unit height.
    state["pairs.hidden.weight"] /= math.sqrt(2 * 3.14159) * (state["pairs.widths"].abs() + 1e-5)

    feed_forward, width = state["layers.0.mlp.0.weight"].shape
    heads, gaussians = state["pairs.to_heads.weight"].shape
    layers = sum(name.endswith(".to_qkv.weight") for name in state)
    elements = tuple(ATOMIC_NUMBERS[symbol] for symbol in symbols)
    config = EncoderConfig(
        layers, width, heads, feed_forward, gaussians, dropout=0.1, end_token=True, elements=elements
    )
    network = Network(NetworkConfig(config))
    network.encoder.load_state_dict(state)
    return network.eval()
