"""The checkpoint format: `model.json` and `weights.safetensors`. Loading a checkpoint runs no code from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from ocnet.errors import InputError
from ocnet.model.config import EncoderConfig, InputColumns, NetworkConfig
from ocnet.model.nn.network import Network
from ocnet.model.tensor_names import export_tensors, import_tensors

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """An ensemble of networks with one configuration, and the caller's JSON-serializable metadata."""

    networks: tuple[Network, ...]
    metadata: dict[str, Any] = field(default_factory=dict)


def save_checkpoint(checkpoint: Checkpoint, directory: Path, half_precision: bool = False) -> None:
    """Write `checkpoint` into `directory`, which is created if necessary.

    With `half_precision`, matrices are stored as float16. Vectors and the pair embedding stay float32.
    """
    tensors = {}
    for name, tensor in export_tensors(nn.ModuleList(checkpoint.networks)).items():
        is_halved = half_precision and tensor.ndim > 1 and ".encoder.pairs." not in name
        tensors[name] = (tensor.half() if is_halved else tensor.clone()).contiguous()
    manifest = {
        "format_version": FORMAT_VERSION,
        "networks": len(checkpoint.networks),
        "config": _serialize_config(checkpoint.networks[0].config),
        "metadata": checkpoint.metadata,
    }
    directory.mkdir(parents=True, exist_ok=True)
    save_file(tensors, directory / "weights.safetensors")
    (directory / "model.json").write_text(json.dumps(manifest, indent=1) + "\n")


def load_checkpoint(directory: Path) -> Checkpoint:
    """Return the checkpoint in `directory`, with its networks on the CPU in evaluation mode.

    Raises:
        InputError: A file is missing or damaged, or has another format version.
    """
    try:
        manifest = json.loads((directory / "model.json").read_text())
        if (version := manifest["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"it has format {version}, and this OCNet reads format {FORMAT_VERSION}")
        config = _deserialize_config(manifest["config"])
        tensors = load_file(directory / "weights.safetensors")
        stored_count = len({name.split(".")[0] for name in tensors})
        if manifest["networks"] != stored_count:
            raise ValueError(f"model.json lists {manifest['networks']} networks, but {stored_count} are stored")
        networks = tuple(Network(config).eval() for _ in range(stored_count))
        import_tensors(nn.ModuleList(networks), tensors)
        return Checkpoint(networks, manifest["metadata"])
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{directory} is not a usable OCNet model: {error}") from error


def _serialize_config(config: NetworkConfig) -> dict[str, Any]:
    encoder, inputs = config.encoder, config.inputs
    return {
        "encoder": {
            "layers": encoder.layers,
            "width": encoder.width,
            "heads": encoder.heads,
            "feed_forward": encoder.feed_forward,
            "gaussians": encoder.gaussians,
            "dropout": encoder.dropout,
            "bonds": encoder.bonds,
            "pooled": encoder.pooled,
            "end_token": encoder.end_token,
            "elements": encoder.elements,
        },
        "inputs": {
            "atom_types": inputs.atom_types,
            "atom_values": inputs.atom_values,
            "molecule_values": inputs.molecule_values,
            "features": inputs.features,
        },
        "targets": config.targets,
    }


def _deserialize_config(stored: dict[str, Any]) -> NetworkConfig:
    encoder, inputs = stored["encoder"], stored["inputs"]
    return NetworkConfig(
        EncoderConfig(
            layers=encoder["layers"],
            width=encoder["width"],
            heads=encoder["heads"],
            feed_forward=encoder["feed_forward"],
            gaussians=encoder["gaussians"],
            dropout=encoder["dropout"],
            bonds=encoder["bonds"],
            pooled=encoder["pooled"],
            end_token=encoder["end_token"],
            elements=tuple(encoder["elements"]),
        ),
        InputColumns(
            atom_types=tuple(inputs["atom_types"]),
            atom_values=tuple(inputs["atom_values"]),
            molecule_values=tuple(inputs["molecule_values"]),
            features=tuple(inputs["features"]),
        ),
        tuple(stored["targets"]),
    )
