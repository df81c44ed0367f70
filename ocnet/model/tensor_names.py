"""The names under which a module's tensors are stored, independent of its attribute names."""

from collections.abc import Mapping

from torch import Tensor, nn

# The stored name of each attribute that can occur in a tensor's dotted path. The values are part of format version 1.
_STORED_NAMES = {
    "atoms": "atoms",
    "attention_norm": "attention_norm",
    "centers": "centres",
    "deviation": "deviation",
    "element_head": "element",
    "encoder": "encoder",
    "features": "features",
    "first_norm": "first_norm",
    "from_features": "from_features",
    "from_heads": "from_heads",
    "from_molecule": "from_molecule",
    "head": "head",
    "hidden": "hidden",
    "last_norm": "last_norm",
    "layers": "layers",
    "mean": "mean",
    "mlp": "mlp",
    "mlp_norm": "mlp_norm",
    "molecule": "molecule",
    "network": "network",
    "pair_head": "pair",
    "pairs": "pairs",
    "path_vectors": "path_vectors",
    "scale": "scale",
    "scaler": "scaler",
    "shift": "shift",
    "spread": "spread",
    "to_atoms": "to_atoms",
    "to_heads": "to_heads",
    "to_qkv": "to_qkv",
    "token_vectors": "token_vectors",
    "type_vectors": "type_vectors",
    "value": "value",
    "values": "values",
    "widths": "widths",
}
_ATTRIBUTE_NAMES = {stored: attribute for attribute, stored in _STORED_NAMES.items()}


def export_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the state of `module` under its stored names. The tensors are not copied."""
    return {_translate_name(name, _STORED_NAMES): tensor for name, tensor in module.state_dict().items()}


def import_tensors(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Copy `tensors`, keyed by stored name, into `module`.

    Raises:
        RuntimeError: A tensor is missing, unexpected or of another shape.
    """
    module.load_state_dict({_translate_name(name, _ATTRIBUTE_NAMES): tensor for name, tensor in tensors.items()})


def _translate_name(name: str, names: Mapping[str, str]) -> str:
    # Indices, torch's own `weight` and `bias`, and the attributes of a user's objective pass through.
    return ".".join(names.get(part, part) for part in name.split("."))
