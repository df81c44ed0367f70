"""An encoder with the head that predicts properties from it (equations 8 and 9)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from ocnet.model.config import NetworkConfig
from ocnet.model.data.batch import Batch
from ocnet.model.nn.blocks import Scaler, ValueEmbedding, build_mlp
from ocnet.model.nn.encoder import Encoder

FEATURE_WIDTH = 64


class PropertyHead(nn.Module):
    """y = MLP(concat(MLP(CLS), MLP(features))), in standard deviations of each target; without features, MLP(CLS).

    It also returns the logarithm of each expected absolute error, from a branch whose input is detached.
    """

    def __init__(self, width: int, feature_count: int, target_count: int) -> None:
        super().__init__()
        self.scaler = Scaler(target_count)
        self.from_molecule = nn.Linear(width, width)
        self.features = ValueEmbedding(feature_count, FEATURE_WIDTH, init_scale=1) if feature_count else None
        # One linear map of the concatenation is the sum of a linear map of each half.
        self.from_features = nn.Linear(FEATURE_WIDTH, width, bias=False) if feature_count else None
        self.hidden = nn.Linear(width, width)
        self.value = nn.Linear(width, target_count)
        self.spread = build_mlp(width, FEATURE_WIDTH, target_count)

    def forward(self, molecule: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(gelu(self.from_molecule(molecule)))
        if self.features is not None and self.from_features is not None:
            hidden = hidden + self.from_features(gelu(self.features(features)))
        hidden = gelu(hidden)
        return self.value(hidden), self.spread(hidden.detach())


class Network(nn.Module):
    """An encoder and, if `config` has targets, a property head."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config.encoder, config.inputs)
        feature_count, target_count = len(config.inputs.head_columns), len(config.targets)
        self.head = PropertyHead(config.encoder.width, feature_count, target_count) if target_count else None

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return values and expected errors (rows, targets) in the targets' units, and embeddings (rows, width)."""
        molecule = self.encoder(batch).molecule
        if self.head is None:
            return molecule[:, :0], molecule[:, :0], molecule
        inputs, scaler = self.config.inputs, self.head.scaler
        columns = batch.molecule_values[:, : len(inputs.molecule_values)], batch.features[:, : len(inputs.features)]
        # Half precision would round the prediction to three significant digits.
        with torch.autocast(molecule.device.type, enabled=False):
            value, log_spread = self.head(molecule.float(), torch.cat(columns, -1))
        return scaler.mean + scaler.deviation * value, scaler.deviation * log_spread.exp(), molecule
