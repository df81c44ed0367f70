"""Stage `label`: a geometry and its quantum-chemical properties for each molecule."""

from typing import TYPE_CHECKING, Self, override

from ocnet.chem.molecule import Molecule
from ocnet.errors import ItemError
from ocnet.quantum.labels import LabelSettings, label
from ocplatform.jobs.stage import MapStage, OutputEstimate, TimeoutSeconds
from ocplatform.lake.schema import Row, Rows, compute_stable_id
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES, decode_geometry, encode_geometry

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext

_TYPICAL_HEAVY_ATOM_COUNT = 60
# Fixed seconds, seconds at 50 heavy atoms and exponent, fitted to generated molecules on one core of an AMD EPYC.
_COST_MODELS = {"fast": (0.005, 0.04, 2.5), "xtb": (0.05, 2.5, 2.8), "dft": (0.0, 20_000.0, 3.0)}


def load_molecule(unit: Row) -> Molecule:
    """Return the molecule whose `smiles` is in `unit`. Raises `ItemError` for a polymer, which has no one structure."""
    if "*" in unit["smiles"]:
        raise ItemError("unsupported", "a polymer's repeat unit has no structure; `ocnet label` extrapolates polymers")
    return Molecule(unit["smiles"])


class LabelStage(MapStage):
    """Labels a molecule from each of its ingested geometries, or from a generated conformer if it has none."""

    stage_name = "label"
    supports_gpu = False
    output_tables = (STRUCTURES, LABELS)
    input_table = MOLECULES
    identity_columns = ("molecule_id", "start_id")

    settings: LabelSettings = LabelSettings()
    time_limit_s: TimeoutSeconds = 0  # 0 stands for the level's default.

    @override
    def prepare(self, context: StepContext) -> Self:
        return self.model_copy(update={"time_limit_s": self.time_limit_s or self.settings.timeout_s})

    @property
    @override
    def method(self) -> str:
        return self.settings.method

    @property
    @override
    def algorithm_version(self) -> int:
        return self.settings.algorithm_version

    @property
    @override
    def default_core_seconds(self) -> float:
        return self.estimate_core_seconds(_TYPICAL_HEAVY_ATOM_COUNT)

    @override
    def estimate_core_seconds(self, heavy_atom_count: int) -> float:
        fixed_s, reference_s, exponent = _COST_MODELS[self.settings.level]
        return fixed_s + reference_s * (heavy_atom_count / 50) ** exponent

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        return OutputEstimate(rows_per_unit=2, bytes_per_row=2000)

    @override
    def build_units_sql(self) -> str:
        return """
            SELECT molecule_id, structure_id AS start_id, smiles, atomic_numbers, positions_angstrom, starts.charge
            FROM selected LEFT JOIN (FROM structures WHERE method = 'input') starts USING (molecule_id)
        """

    @override
    def compute(self, unit: Row) -> Rows:
        result = label(load_molecule(unit), self.settings, decode_geometry(unit) if unit["start_id"] else None)
        ids = {
            "molecule_id": unit["molecule_id"],
            "structure_id": compute_stable_id(self.versioned_method, unit["molecule_id"], unit["start_id"]),
        }
        atom_columns = {f"atom_{name}": values for name, values in result.atom_properties.items()}
        return {
            STRUCTURES: [ids | encode_geometry(result.geometry)],
            LABELS: [ids | {"start_id": unit["start_id"]} | result.properties | atom_columns],
        }
