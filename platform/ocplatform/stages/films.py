"""Stage `films`: amorphous films of each molecule, by molecular dynamics."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self, override

from pydantic import Field

from ocnet.errors import InputError, ItemError
from ocnet.film.blend import Blend
from ocnet.film.settings import FilmSettings
from ocplatform.jobs.stage import MapStage, OutputEstimate, TimeoutSeconds
from ocplatform.lake.schema import Row, Rows, compute_stable_id
from ocplatform.lake.tables.films import FILMS, encode_film
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.stages.label import load_molecule

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext

_CORE_SECONDS_PER_HEAVY_ATOM_PS = 7e-4
_TYPICAL_HEAVY_ATOM_COUNT, _BYTES_PER_MOLECULE = 60, 1200


class FilmsStage(MapStage):
    """Builds `replicas` films of each molecule, with consecutive seeds from `seed`."""

    stage_name = "films"
    output_tables = (FILMS,)
    input_table = MOLECULES
    identity_columns = ("molecule_id", "seed")

    settings: FilmSettings = FilmSettings()
    replicas: int = Field(1, ge=1, le=1000)
    dopant: str | None = None
    dopant_percent: float | None = None
    time_limit_s: TimeoutSeconds = 0  # 0 stands for a default that grows with the film's size.

    @property
    def blend(self) -> Blend:
        """The dopant and its mass percentage."""
        return Blend(self.dopant, self.dopant_percent)

    @override
    def validate_inputs(self) -> None:
        _ = self.blend  # Its constructor validates the dopant.

    @override
    def prepare(self, context: StepContext) -> Self:
        return self.model_copy(update={"time_limit_s": self.time_limit_s or self.settings.timeout_s})

    @property
    @override
    def method(self) -> str:
        return self.settings.method + self.blend.method

    @property
    @override
    def default_core_seconds(self) -> float:
        return self.estimate_core_seconds(_TYPICAL_HEAVY_ATOM_COUNT)

    @override
    def estimate_core_seconds(self, heavy_atom_count: int) -> float:
        atom_ps = heavy_atom_count * self.settings.molecules * (self.settings.duration_ps + 5)
        return 1 + atom_ps * _CORE_SECONDS_PER_HEAVY_ATOM_PS

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        return OutputEstimate(bytes_per_row=self.settings.molecules * _BYTES_PER_MOLECULE)

    @override
    def build_units_sql(self) -> str:
        seeds = f"range({self.settings.seed}, {self.settings.seed + self.replicas})"
        return f"SELECT molecule_id, smiles, seed FROM selected, {seeds} seeds(seed)"

    @override
    def compute(self, unit: Row) -> Rows:
        # Only workers need OpenMM.
        from ocnet.film.simulation.amorphous import make_film
        from ocnet.film.simulation.platforms import validate_device

        try:
            validate_device(self.device)
        except InputError as error:  # A fault of this node, so it must not be recorded against the molecule.
            raise ItemError("infrastructure", str(error)) from None
        molecules = [load_molecule(unit), *self.blend.dopants]
        settings = replace(self.settings, seed=unit["seed"])
        film = make_film(molecules, settings, self.blend.mass_weights, device=self.device)
        identity = {name: unit[name] for name in self.identity_columns}
        return {FILMS: [{"film_id": compute_stable_id(self.method, *identity.values())} | identity | encode_film(film)]}
