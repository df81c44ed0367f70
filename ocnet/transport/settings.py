"""Settings of a mobility calculation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from ocnet.errors import InputError, ItemError
from ocnet.quantum.labeling.ionization import Carrier

Solver = Literal["master", "kmc"]
CARRIERS: tuple[Carrier, ...] = get_args(Carrier)
TENSOR_INDICES = {"xx": (0, 0), "yy": (1, 1), "zz": (2, 2), "xy": (0, 1), "xz": (0, 2), "yz": (1, 2)}
# Increment when a change to the site energies, the disorder model or a solver changes a film's mobility.
MOBILITY_ALGORITHM_VERSION = 1
_MAX_CONDITION_COUNT = 1000
# Their complexes are strongly polar. For Alq₃ the site-energy model gives a mobility many decades too low.
_UNSUPPORTED_DISORDER_ELEMENTS = {3: "Li", 13: "Al", 30: "Zn", 78: "Pt"}


@dataclass(frozen=True)
class TransportSettings:
    """Settings of the hopping model. Every carrier is computed at every temperature and field.

    Attributes:
        carriers: "hole", "electron" or both.
        temperatures_k: Temperatures of the hopping rates.
        fields_v_cm: Electric fields; 0 is the low-field limit.
        disorder: Whether site energies vary within a species. They do not in the OCNet paper.
        permittivity: Relative permittivity. Most molecular solids lie between 2.7 and 3.5.
        hole_reorg_ev: Inner-sphere hole λ of every species, or None to compute it by DFT.
        electron_reorg_ev: The same for electrons.
        outer_reorg_ev: Outer-sphere λ, added to that of every pair.
        solver: "master" for the master equation, or "kmc" for kinetic Monte Carlo.
        hops: Number of kinetic Monte Carlo hops for each mobility.

    Raises:
        InputError: A value is outside its range.
    """

    carriers: tuple[Carrier, ...] = CARRIERS
    temperatures_k: tuple[float, ...] = (300.0,)
    fields_v_cm: tuple[float, ...] = (0.0,)
    disorder: bool = True
    permittivity: float = 3.0
    hole_reorg_ev: float | None = None
    electron_reorg_ev: float | None = None
    outer_reorg_ev: float = 0.0
    solver: Solver = "master"
    hops: int = 60_000_000

    def __post_init__(self) -> None:
        if not self.carriers or not set(self.carriers) <= set(CARRIERS):
            raise InputError(f"`carriers` must hold 'hole', 'electron' or both; got {list(self.carriers)}.")
        if self.solver not in get_args(Solver):
            raise InputError(f"`solver` must be 'master' or 'kmc'; got {self.solver!r}.")
        condition_count = len(self.temperatures_k) * len(self.fields_v_cm)
        if not 1 <= condition_count <= _MAX_CONDITION_COUNT:
            raise InputError(
                f"`temperatures_k` and `fields_v_cm` must give between 1 and {_MAX_CONDITION_COUNT:,} combinations; "
                f"got {condition_count:,}."
            )
        for name, values, minimum, maximum, unit in (
            ("temperatures_k", self.temperatures_k, 100, 1000, " K"),
            ("fields_v_cm", self.fields_v_cm, 0, 1e7, " V/cm"),
            ("permittivity", [self.permittivity], 1, 100, ""),
            ("hole_reorg_ev", [self.hole_reorg_ev], 0.01, 3, " eV"),
            ("electron_reorg_ev", [self.electron_reorg_ev], 0.01, 3, " eV"),
            ("outer_reorg_ev", [self.outer_reorg_ev], 0, 3, " eV"),
            ("hops", [self.hops], 1e5, 1e12, ""),
        ):
            for value in values:
                if value is not None and not minimum <= value <= maximum:
                    raise InputError(f"`{name}` must be between {minimum:g} and {maximum:g}{unit}; got {value:g}.")

    def validate_film_elements(self, atomic_numbers: Iterable[int]) -> None:
        """Raise `ItemError` if `disorder` is set, and does not cover an amorphous film with `atomic_numbers`."""
        symbols = sorted({_UNSUPPORTED_DISORDER_ELEMENTS.get(number, "") for number in atomic_numbers} - {""})
        if self.disorder and symbols:
            raise ItemError(
                "unsupported",
                f"the model of energetic disorder does not cover films of {' or '.join(symbols)} complexes; "
                "only `disorder=False`, which cannot be compared with experiment, is available",
            )

    def get_reorg_override_ev(self, carrier: Carrier) -> float | None:
        """Return the user's inner-sphere λ for `carrier`, or None if it is to be computed."""
        return self.hole_reorg_ev if carrier == "hole" else self.electron_reorg_ev

    @property
    def conditions(self) -> list[tuple[float, float]]:
        """The distinct (temperature, field) combinations."""
        return list(dict.fromkeys((kelvin, field) for kelvin in self.temperatures_k for field in self.fields_v_cm))

    def format_method(self, carrier: Carrier) -> str:
        """Return the method string of `carrier`: the algorithm version, and every setting except the conditions."""
        parts = [
            "marcus",
            f"kmc={self.hops}" if self.solver == "kmc" else "master",
            f"permittivity={self.permittivity}" if self.disorder else "no-disorder",
            self._format_reorg_method(carrier),
            f"outer={self.outer_reorg_ev}" if self.outer_reorg_ev else "",
            f"v{MOBILITY_ALGORITHM_VERSION}",
        ]
        return "/".join(filter(None, parts))

    def _format_reorg_method(self, carrier: Carrier) -> str:
        if (override_ev := self.get_reorg_override_ev(carrier)) is not None:
            return f"reorg={override_ev}"
        from ocnet.quantum import reorganisation  # Deferred: it loads SciPy, and the CLI imports this module.

        return f"reorg=dft-v{reorganisation.ALGORITHM_VERSION}" if reorganisation.ALGORITHM_VERSION > 1 else ""
