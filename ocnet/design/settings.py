"""The settings of a design search."""

from dataclasses import dataclass

from ocnet.errors import InputError

DEFAULT_COUNT = 20
HEAVY_ATOM_LIMITS = (16, 250)


@dataclass(frozen=True)
class DesignSettings:
    """Which molecules a search may propose, and how many it scores. A given pool of candidates is not filtered.

    Attributes:
        leads: SMILES or names. If there are any, only their analogues are proposed.
        core: A SMILES or SMARTS that every analogue contains. By default it is each lead's largest ring system, in
            which nitrogen may replace carbon.
        max_sa_score: The limit on RDKit's synthetic accessibility score, which runs from 1 (easy) to 10.
        max_heavy_atoms: The size limit. An analogue may always have 24 heavy atoms more than the largest lead.
        search_size: The number of candidates that one search scores.

    Raises:
        InputError: A setting is out of range.
    """

    leads: tuple[str, ...] = ()
    core: str | None = None
    max_sa_score: float = 4.5
    max_heavy_atoms: int = 60
    search_size: int = 4000

    def __post_init__(self) -> None:
        lower, upper = HEAVY_ATOM_LIMITS
        if not lower <= self.max_heavy_atoms <= upper:
            raise InputError(f"`max_heavy_atoms` must be between {lower} and {upper}; got {self.max_heavy_atoms}.")
        if not 1 < self.max_sa_score <= 10:
            raise InputError(f"`max_sa_score` must be above 1 and at most 10; got {self.max_sa_score}.")
        if self.search_size < 1:
            raise InputError(f"`search_size` must be at least 1; got {self.search_size}.")
        if self.core and not self.leads:
            raise InputError(f"`core` {self.core[:60]!r} needs `leads` that contain it.")
