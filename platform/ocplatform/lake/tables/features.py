"""The pretraining data: model inputs with their tight-binding targets."""

from ocplatform.lake.samples import SAMPLE_COLUMNS
from ocplatform.lake.schema import FLOAT32_LIST, INT64, STRING, Column, Table

# A molecule's other labels are among its inputs, which the second phase of pretraining masks and predicts.
PRETRAINING_TARGETS = {
    "molecule": ("vertical_ip_ev", "vertical_ea_ev", "hole_reorg_ev", "electron_reorg_ev"),
    "dimer": ("log10_homo_mev", "log10_lumo_mev"),
}

FEATURES = Table(
    "features",
    "labeled structure or coupled dimer, and recipe",
    key=("feature_id",),
    columns=[
        Column("feature_id", STRING, "hash of the structure or dimer, the method and the recipe"),
        Column("kind", STRING, "molecule or dimer"),
        Column("recipe", STRING, "the feature specification, with its version"),
        Column("source_id", STRING, "the structure_id or the dimer_id"),
        Column("molecule_id", STRING, "the structure's molecule; null for a dimer"),
        Column("method", STRING, "level of theory of the label or the coupling"),
        Column("atoms", INT64, "number of atoms in the model's input"),
        *SAMPLE_COLUMNS,
        Column(
            "targets",
            FLOAT32_LIST,
            "; ".join(f"{kind}: {', '.join(names)}" for kind, names in PRETRAINING_TARGETS.items()),
        ),
    ],
)
