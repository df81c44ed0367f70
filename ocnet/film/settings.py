"""Settings of a film and of its neighbor pairs."""

from dataclasses import dataclass
from typing import Literal

from ocnet.errors import InputError

# Increment when a change to the force field, the packing or the protocol changes the distribution of films.
FILM_ALGORITHM_VERSION = 1
# Increment when a film's list of pairs changes.
PAIR_ALGORITHM_VERSION = 1
MAX_MOLECULE_COUNT, MAX_FILM_ATOM_COUNT = 10_000, 500_000
_MIN_DURATION_PS, _MAX_DURATION_PS = 5, 1_000_000
# Couplings vanish within a few Å of contact, and the number of pairs grows with the cube of the cutoff.
_MAX_CUTOFF_ANGSTROM = {"closest_atom": 12.0, "centre_of_mass": 30.0}


@dataclass(frozen=True)
class FilmSettings:
    """Settings of the melt-quench simulation.

    Attributes:
        molecules: Number of molecules. It is increased if the periodic box would be too small.
        duration_ps: Total length of the melt, the quench and the equilibration.
        seed: Seed of the packing and the dynamics.

    Raises:
        InputError: A value is outside its range.
    """

    molecules: int = 128
    duration_ps: float = 200.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.molecules <= MAX_MOLECULE_COUNT:
            raise InputError(f"`molecules` must be between 1 and {MAX_MOLECULE_COUNT:,}; got {self.molecules:,}.")
        if not _MIN_DURATION_PS <= self.duration_ps <= _MAX_DURATION_PS:
            raise InputError(
                f"`duration_ps` must be between {_MIN_DURATION_PS} and {_MAX_DURATION_PS:,}; got {self.duration_ps:g}."
            )
        if self.seed < 0:
            raise InputError(f"`seed` must not be negative; got {self.seed}.")

    @property
    def method(self) -> str:
        """The protocol, every setting except the seed, and the algorithm version."""
        return f"melt-quench/{self.molecules}/{self.duration_ps:g}ps/v{FILM_ALGORITHM_VERSION}"

    @property
    def timeout_s(self) -> float:
        """Several times the single-core run time for molecules of 300 atoms, and at most two weeks."""
        return min(7200 + 2 * self.molecules * self.duration_ps, 14 * 86_400)


@dataclass(frozen=True)
class PairRule:
    """The criterion for a neighbor pair.

    Attributes:
        distance: Whether distances are measured between the closest atoms or the centers of mass.
        cutoff_angstrom: The largest distance of a pair.

    Raises:
        InputError: `cutoff_angstrom` is outside its range.
    """

    distance: Literal["closest_atom", "centre_of_mass"] = "closest_atom"
    cutoff_angstrom: float = 5.0

    def __post_init__(self) -> None:
        maximum = _MAX_CUTOFF_ANGSTROM[self.distance]
        if not 0 < self.cutoff_angstrom <= maximum:
            raise InputError(
                f"`cutoff_angstrom` must be above 0 and at most {maximum:g} for `distance` {self.distance!r}; "
                f"got {self.cutoff_angstrom:g}."
            )

    @property
    def method(self) -> str:
        """The rule, and the algorithm version unless it is 1."""
        version = f"/v{PAIR_ALGORITHM_VERSION}" if PAIR_ALGORITHM_VERSION > 1 else ""
        return f"{self.distance}/{self.cutoff_angstrom:g}{version}"


CONTACT_RULE = PairRule()
PAPER_RULE = PairRule("centre_of_mass", 10.0)
