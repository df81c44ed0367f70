"""The dopant of a film."""

from dataclasses import dataclass

from ocnet.chem.molecule import Molecule, parse_smiles
from ocnet.errors import InputError, ItemError


@dataclass(frozen=True)
class Blend:
    """A dopant and its concentration. With neither, the film is the pure host.

    Attributes:
        dopant: The dopant's SMILES or material name.
        dopant_percent: Its percentage by mass.

    Raises:
        InputError: Only one of the two is set, the percentage is out of range, or the dopant is invalid or charged.
    """

    dopant: str | None = None
    dopant_percent: float | None = None

    def __post_init__(self) -> None:
        if (self.dopant is None) != (self.dopant_percent is None):
            raise InputError(
                f"A blend needs both `dopant` and `dopant_percent`; got {self.dopant!r} and {self.dopant_percent}."
            )
        if self.dopant_percent is not None and not 0 < self.dopant_percent < 100:
            raise InputError(f"`dopant_percent` must be between 0 and 100, exclusive; got {self.dopant_percent:g}.")
        try:
            charge = sum(dopant.charge for dopant in self.dopants)
        except ItemError as error:
            raise InputError(f"Cannot use the dopant {self.dopant!r}: {error}.") from None
        if charge:
            raise InputError(f"`dopant` must be neutral; got {self.dopant!r}, of charge {charge:+d}.")

    @property
    def dopants(self) -> list[Molecule]:
        """The parsed dopant, or an empty list."""
        return [] if self.dopant is None else [parse_smiles(self.dopant)]

    @property
    def mass_weights(self) -> tuple[float, ...]:
        """The relative mass of the host, then of the dopant."""
        return (1.0,) if self.dopant_percent is None else (100 - self.dopant_percent, self.dopant_percent)

    @property
    def method(self) -> str:
        """The suffix of the film's method string."""
        return "".join(f" + {self.dopant_percent:g}% {dopant.smiles}" for dopant in self.dopants)
