"""The molecules that `design` steps propose."""

from ocplatform.lake.schema import FLOAT64, INT64, STRING, STRING_LIST, Column, Table
from ocplatform.lake.tables.molecules import MOLECULE_ID

PROPOSALS = Table(
    "proposals",
    "molecule proposed in a round of a design",
    key=("design_id", "round", "rank"),
    columns=[
        Column("design_id", STRING, "hash of the goals, the search settings and the oracle"),
        Column("job", STRING, "name of the job file"),
        Column("step", STRING, "name of the step in that job"),
        Column("round", INT64, "round of the design, from 1"),
        Column("rank", INT64, "position in the round's batch, from 1"),
        MOLECULE_ID,
        Column("parent_smiles", STRING, "the molecule that it was derived from, if any"),
        Column("chance", FLOAT64, "estimated probability of meeting the goals; null in a random first round"),
        Column("sa_score", FLOAT64, "RDKit's synthetic accessibility score, from 1 (easy) to 10"),
        Column("method", STRING, "the method of the oracle's rows in labels"),
        Column("goals", STRING_LIST, "each goal, such as s0s1_ev=2.6:2.9"),
    ],
)
