"""Network initialization: scalers fitted to the data, and weights copied from a parent."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ocnet.errors import InputError
from ocnet.model.config import NetworkConfig
from ocnet.model.device import seed_generator
from ocnet.model.examples import Examples
from ocnet.model.nn.network import Network


def start_network(config: NetworkConfig, examples: Examples, parent: Network | None = None, seed: int = 0) -> Network:
    """Return a network that is ready to train, on the CPU.

    Args:
        config: The shape of the network.
        examples: The training data, to which the input and target scalers are fitted.
        parent: A network whose encoder is copied, with the weights and scales of each column that has the same name.
        seed: The seed of the remaining weights.

    Raises:
        InputError: `parent` has another encoder configuration or other atom types.
    """
    with seed_generator(seed):
        network = Network(config)
    samples, inputs = examples.samples, config.inputs
    if network.encoder.atoms.values is not None:
        network.encoder.atoms.values.scaler.fit(samples.atom_values)
    if network.head is not None:
        assert examples.targets is not None
        network.head.scaler.fit(examples.targets)
        if network.head.features is not None:
            columns = (
                samples.molecule_values[:, : len(inputs.molecule_values)],
                samples.features[:, : len(inputs.features)],
            )
            network.head.features.scaler.fit(np.hstack(columns))
    if parent is not None:
        _copy_parent_weights(network, parent)
    return network


def _copy_parent_weights(network: Network, parent: Network) -> None:
    new, old = network.config, parent.config
    if (
        replace(new.encoder, dropout=0) != replace(old.encoder, dropout=0)
        or new.inputs.atom_types != old.inputs.atom_types
    ):
        raise InputError("The parent model has another encoder or other atom types. Use its `preset` and `inputs`.")
    row_names_by_prefix = {
        ("encoder.atoms.values.",): (new.inputs.atom_values, old.inputs.atom_values),
        ("head.features.",): (new.inputs.head_columns, old.inputs.head_columns),
        ("head.scaler.", "head.value.", "head.spread.2."): (new.targets, old.targets),
    }
    if parent.head is not None and network.head is not None and network.head.features is not None:
        # A column that the parent lacks starts with no effect on its predictions.
        network.head.features.weight.data.zero_()
    inherited = parent.state_dict()
    if parent.head is None:
        # Pretraining never reads the atoms' values, and its data may not have had any to fit their scaler.
        inherited = {name: tensor for name, tensor in inherited.items() if ".atoms.values." not in name}
    for name, tensor in network.state_dict().items():
        if name in inherited:
            names = next((names for prefixes, names in row_names_by_prefix.items() if name.startswith(prefixes)), None)
            if names is None:
                tensor.copy_(inherited[name])
            else:
                _copy_rows(tensor, inherited[name], *names)


def _copy_rows(new: Tensor, old: Tensor, new_names: tuple[str, ...], old_names: tuple[str, ...]) -> None:
    for row, name in enumerate(new_names):
        if name in old_names:
            new[row] = old[old_names.index(name)]
