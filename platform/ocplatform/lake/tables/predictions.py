"""Model predictions, and the shortlists that rank them."""

from ocplatform.lake.schema import BOOLEAN, FLOAT64, INT64, STRING, STRING_LIST, Column, Table
from ocplatform.lake.tables.molecules import MOLECULE_ID

PREDICTIONS = Table(
    "predictions",
    "molecule, method and property",
    key=("molecule_id", "method", "property"),
    columns=[
        MOLECULE_ID,
        Column("model", STRING, "a registered version such as models:/tune/1, a shipped model's name, or a directory"),
        Column("method", STRING, "the model, a digest of its weights, its mode and the requested solvent"),
        Column("solvent", STRING, "the solvent given or assumed; null if the model takes none"),
        Column("property", STRING, "the predicted property, with its unit, such as emission_nm"),
        Column("value", FLOAT64, "the prediction, in the unit that `property` names"),
        Column("lo", FLOAT64, "lower end of the 90% interval"),
        Column("hi", FLOAT64, "upper end of the 90% interval"),
        Column("in_domain", BOOLEAN, "false if the molecule is unlike those that the model was trained on"),
        Column("similarity", FLOAT64, "Tanimoto similarity to the nearest training molecule; null in older rows"),
    ],
)

SHORTLISTS = Table(
    "shortlists",
    "rank in an edition of a shortlist",
    key=("job", "step", "edition", "rank"),
    columns=[
        Column("job", STRING, "name of the job file"),
        Column("step", STRING, "name of the step in that job"),
        Column("edition", INT64, "starts at 1; incremented when the step's result changes"),
        Column("rank", INT64, "position in the list, from 1"),
        MOLECULE_ID,
        Column("meets_goals", BOOLEAN, "whether every predicted value lies in its goal's range"),
        Column("chance", FLOAT64, "probability that every true value does, estimated from the intervals"),
        Column("method", STRING, "the method of the ranked predictions; the first of `methods`"),
        Column("goals", STRING, "each property's range, as JSON"),
        Column("methods", STRING_LIST, "every ranked method, in order of precedence; null means only `method`"),
    ],
)
