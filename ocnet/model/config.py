"""Network shapes, presets and training settings. Imports no torch, so that job files are validated quickly."""

from dataclasses import dataclass
from typing import Literal

from ocnet.errors import InputError

# The authors' vocabulary, then other elements of dyes and emitters. All others map to one unknown token.
ELEMENTS = (
    *(6, 1, 7, 16, 8, 9, 34, 14, 5, 35, 17, 77, 15, 32, 53, 78, 11, 19, 13, 20, 50, 33, 80, 26, 30, 24, 64, 79, 3),
    *(52, 29, 44, 46, 76),
)


@dataclass(frozen=True)
class EncoderConfig:
    """The shape of an encoder. With the optional fields at their defaults, it follows equations 1–7."""

    layers: int
    width: int
    heads: int
    feed_forward: int
    gaussians: int
    dropout: float = 0.0
    bonds: bool = False  # add bond types and bond-path lengths to the pair representation
    pooled: bool = False  # add the mean of the solute's atom vectors to the CLS vector
    end_token: bool = False  # Uni-Mol's second token at the center
    elements: tuple[int, ...] = ELEMENTS


@dataclass(frozen=True)
class InputColumns:
    """The columns of the `Samples` that a network reads."""

    atom_types: tuple[int, ...] = ()  # the number of categories in each column
    atom_values: tuple[str, ...] = ()
    molecule_values: tuple[str, ...] = ()
    features: tuple[str, ...] = ()

    @property
    def head_columns(self) -> tuple[str, ...]:
        return self.molecule_values + self.features


@dataclass(frozen=True)
class NetworkConfig:
    """The shape of a network. Without `targets` it has no head, as after pretraining."""

    encoder: EncoderConfig
    inputs: InputColumns = InputColumns()
    targets: tuple[str, ...] = ()


Preset = Literal["tiny", "small", "medium", "paper"]
PRESETS: dict[Preset, EncoderConfig] = {
    "tiny": EncoderConfig(layers=2, width=64, heads=4, feed_forward=128, gaussians=16, bonds=True, pooled=True),
    "small": EncoderConfig(layers=4, width=128, heads=8, feed_forward=256, gaussians=32, bonds=True, pooled=True),
    "medium": EncoderConfig(layers=6, width=192, heads=12, feed_forward=384, gaussians=32, bonds=True, pooled=True),
    "paper": EncoderConfig(layers=15, width=512, heads=64, feed_forward=2048, gaussians=128, dropout=0.1),
}


@dataclass(frozen=True)
class TrainSettings:
    """The settings of `ocnet.model.loop.train`.

    The learning rate rises linearly over the first `warmup` fraction of the steps, then decays linearly to zero.

    Raises:
        InputError: A value is outside its range.
    """

    epochs: int = 30
    batch_size: int = 32  # summed over all workers
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float = 1e-3
    warmup: float = 0.05
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    seed: int = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto: float32 on a CPU, bfloat16 on a GPU
    compile: bool | None = None  # torch.compile; off unless true
    report_every: int | None = None  # steps between reports, in addition to one at the end of each epoch
    cuda_graphs: bool = False  # replay each step as a CUDA graph; applies to a single worker on a GPU
    fused_attention: bool = False  # attend without storing a pair tensor for each layer

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate", "clip_norm", "report_every"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"`{name}` must be above 0; got {value}.")
        if not 0 <= self.warmup < 1:
            raise InputError(f"`warmup` must be at least 0 and below 1; got {self.warmup}.")
        if not self.weight_decay >= 0:
            raise InputError(f"`weight_decay` must be at least 0; got {self.weight_decay}.")
