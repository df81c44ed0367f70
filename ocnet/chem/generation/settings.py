"""The settings that define the infinite sequence of generated molecules."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path

from ocnet.errors import InputError

GENERATOR_VERSION = 1
FAMILIES = ("fused", "assembled", "iridium")
_MAX_HEAVY_ATOMS_RANGE = (6, 250)  # With hydrogens, the largest molecules stay below `MAX_ATOM_COUNT`.
_LIST_NAMES = ("rings", "fragments", "ligands")
_DATA_DIRECTORY = Path(__file__).with_name("data")


@dataclass(frozen=True)
class GenerationSettings:
    """The seed, the size range, the relative weight of each family, and CSV files that replace the shipped lists.

    Raises:
        InputError: If the size range or the weights are invalid.
    """

    seed: int = 0
    min_heavy_atoms: int = 16
    max_heavy_atoms: int = 100
    fused_share: float = 0.4
    assembled_share: float = 0.5
    iridium_share: float = 0.1
    rings: Path | None = None
    fragments: Path | None = None
    ligands: Path | None = None

    def __post_init__(self) -> None:
        for name in _LIST_NAMES:  # Workers have other working directories.
            if path := getattr(self, name):
                object.__setattr__(self, name, Path(path).absolute())
        lower, upper = _MAX_HEAVY_ATOMS_RANGE
        if not (1 <= self.min_heavy_atoms <= self.max_heavy_atoms and lower <= self.max_heavy_atoms <= upper):
            raise InputError(
                f"min_heavy_atoms is {self.min_heavy_atoms} and max_heavy_atoms is {self.max_heavy_atoms}: "
                f"the maximum must be from {lower} to {upper}, and the minimum from 1 to the maximum."
            )
        if min(self.family_weights) < 0 or not 0 < sum(self.family_weights) < math.inf:
            raise InputError(
                "`fused_share`, `assembled_share` and `iridium_share` must be finite, non-negative and not all 0; "
                f"got {self.family_weights}."
            )

    @property
    def family_weights(self) -> tuple[float, float, float]:
        """The weights in the order of `FAMILIES`."""
        return self.fused_share, self.assembled_share, self.iridium_share

    def read_lists(self) -> tuple[str, ...]:
        """Return the text of the ring, fragment and ligand lists. Raises InputError if one cannot be read."""
        try:
            return tuple(
                (getattr(self, name) or _DATA_DIRECTORY / f"{name}.csv").read_text("utf-8-sig") for name in _LIST_NAMES
            )
        except (OSError, UnicodeError) as error:
            raise InputError(f"A list of rings, fragments or ligands cannot be read: {error}") from None

    @property
    def fingerprint(self) -> str:
        """A hash of all that determines the sequence. It covers the contents of the lists, not their paths."""
        sizes, family_weights = (
            (self.min_heavy_atoms, self.max_heavy_atoms),
            [float(weight) for weight in self.family_weights],
        )
        identity = (GENERATOR_VERSION, self.seed, sizes, family_weights, self.read_lists())
        return hashlib.blake2b(repr(identity).encode(), digest_size=16).hexdigest()
