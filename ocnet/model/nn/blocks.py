"""Small modules that the encoder and the heads use."""

import numpy as np
import torch
from torch import Tensor, nn

from ocnet.arrays import Array

_HAS_ONEDNN = torch.backends.mkldnn.is_available()


class Linear(nn.Linear):
    """A linear layer that uses oneDNN for CPU inference, which is twice as fast as the default BLAS on AMD CPUs."""

    def forward(self, x: Tensor) -> Tensor:
        if _HAS_ONEDNN and x.is_cpu and not self.training and torch.is_inference_mode_enabled():
            # A private operator: pyproject.toml bounds the torch version for it.
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return super().forward(x)


def build_mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    """Return a GELU perceptron from `input_width` through `hidden_width` to `output_width`."""
    return nn.Sequential(Linear(input_width, hidden_width), nn.GELU(), Linear(hidden_width, output_width))


class Scaler(nn.Module):
    """Standardizes columns with the training set's mean and standard deviation, which are saved as buffers."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, column_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(column_count))
        self.register_buffer("deviation", torch.ones(column_count))

    def fit(self, values: Array) -> None:
        """Set the statistics from `values` (rows, columns), ignoring NaN. A constant column gets deviation 1."""
        # One column at a time, since a float64 copy of all atoms' values can take gigabytes.
        for index, column in enumerate(values.T):
            finite = column[np.isfinite(column)].astype(np.float64)
            mean, deviation = (finite.mean(), finite.std()) if len(finite) else (0.0, 1.0)
            self.mean[index] = mean
            self.deviation[index] = deviation if deviation > 1e-6 * abs(mean) else 1.0

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class ValueEmbedding(nn.Module):
    """A linear map of standardized columns, any of which may be NaN. `init_scale` multiplies the initial weights."""

    def __init__(self, column_count: int, width: int, init_scale: float) -> None:
        super().__init__()
        self.scaler = Scaler(column_count)
        # Each column has one vector for its value and one for its presence.
        self.weight = nn.Parameter(init_scale / column_count**0.5 * torch.randn(column_count, 2, width))

    def forward(self, values: Tensor) -> Tensor:
        # asinh is linear near the mean and compresses outliers.
        scaled = 2 * torch.asinh(self.scaler(values) / 2)
        is_present = scaled.isfinite()
        return torch.stack([scaled.where(is_present, 0), is_present], -1).flatten(-2) @ self.weight.flatten(0, 1)
