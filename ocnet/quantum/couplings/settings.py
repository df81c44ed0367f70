"""The levels of theory of a coupling, and their stored names."""

from dataclasses import dataclass
from typing import Literal, get_args

from ocnet.errors import InputError
from ocnet.quantum.engines.dft import DftSettings

CouplingLevel = Literal["fast", "model", "dft"]

# Every version of the `fast` method starts with this prefix.
FAST_METHOD_PREFIX = "gfn2-xtb/calibrated/"
_METHOD_PREFIXES = {"fast": FAST_METHOD_PREFIX, "model": "learnt-pw91/"}
# Increment a level's version when its results change. `model` also changes with `fast` and with the shipped weights.
_ALGORITHM_VERSIONS = {"fast": 1, "model": 1, "dft": 1}


@dataclass(frozen=True)
class CouplingSettings:
    """The level of theory of a coupling.

    Attributes:
        level: `fast` is calibrated GFN2, `model` adds a learned correction, and `dft` is frozen-density DFT.
        functional: The PySCF functional of the `dft` level. The other levels approximate its default.
        basis: The PySCF basis of the `dft` level.
    """

    level: CouplingLevel = "fast"
    functional: str = "pw91"
    basis: str = "6-31g*"

    def __post_init__(self) -> None:
        if self.level not in get_args(CouplingLevel):
            raise InputError(f"`level` must be one of {', '.join(get_args(CouplingLevel))}; got {self.level!r}.")
        if self.level != "dft" and self.dft != DftSettings(CouplingSettings.functional, CouplingSettings.basis):
            raise InputError(f"`functional` and `basis` apply only to the dft level; got level={self.level!r}.")

    @property
    def dft(self) -> DftSettings:
        return DftSettings(self.functional.lower(), self.basis.lower())

    @property
    def algorithm_version(self) -> int:
        """The version of the code behind `method`."""
        return _ALGORITHM_VERSIONS[self.level]

    @property
    def method(self) -> str:
        """The stored name of the level of theory, which ends in the algorithm version."""
        prefix = _METHOD_PREFIXES.get(self.level, f"{self.dft.method}/frozen-density/")
        return f"{prefix}v{self.algorithm_version}"

    def validate(self) -> None:
        """Raise `InputError` if PySCF does not support `functional` or `basis`."""
        if self.level == "dft":
            self.dft.validate()
