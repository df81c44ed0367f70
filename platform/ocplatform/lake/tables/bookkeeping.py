"""Records of the work itself: units, failures, selections, pinned versions and ingested sets."""

from ocplatform.lake.schema import BOOLEAN, FLOAT64, INT64, STRING, TIMESTAMP, Column, Table

_UNIT_COLUMNS = [
    Column("unit_id", STRING, "hash of the stage, the method and the unit's inputs"),
    Column("job", STRING, "name of the job file"),
    Column("step", STRING, "name of the step in that job"),
    Column("stage", STRING, "the stage that the step ran"),
    Column("method", STRING, "the method, with every setting that changes a value"),
]

LEDGER = Table(
    "ledger",
    "attempt at a unit of work that finished or failed",
    key=("unit_id", "attempt"),
    columns=[
        *_UNIT_COLUMNS,
        Column("attempt", INT64, "starts at 1; each --retry-failed increments it"),
        Column("ok", BOOLEAN, "false if the unit failed; its reason is then in failures"),
        Column("tables", STRING, "the tables that the stage writes, separated by commas"),
        Column("items", INT64, "1; for `generate`, the number of molecules in the unit"),
        Column("rows", INT64, "number of rows that the unit produced"),
        Column("core_seconds", FLOAT64, "elapsed time multiplied by the cores that the unit had", "s"),
        Column("finished_at", TIMESTAMP, "when the unit ended"),
        Column("result", STRING, "the result of a driver step, such as a model's URI"),
        Column("device", STRING, "cpu, or cuda if the step had a GPU; null if it was not recorded"),
    ],
)

FAILURES = Table(
    "failures",
    "item that failed in a stage and method",
    key=("unit_id", "item"),
    columns=[
        *_UNIT_COLUMNS,
        Column("item", STRING, "the molecule's, film's or dimer's id, or the row of an ingested file"),
        Column("kind", STRING, "input, unsupported, geometry, convergence, timeout, crash or error"),
        Column("attempts", INT64, "number of attempts"),
        Column("reason", STRING, "cause of the failure"),
        Column("input", STRING, "the unit's inputs as JSON, truncated"),
        Column("evidence", STRING, "the end of the worker's log, or a traceback"),
    ],
)

SELECTIONS = Table(
    "selections",
    "row that a step's `select` returned, stored so that a rerun selects the same rows",
    key=("selection_id", "position"),
    columns=[
        Column("selection_id", STRING, "hash of the query and of the upstream work on its tables"),
        Column("position", INT64, "index in the query's result, from 0"),
        Column("chosen", STRING, "the selected id"),
    ],
)

PINS = Table(
    "pins",
    "table version that a model read, which `ocnet maintain` keeps readable",
    key=("table_name", "version"),
    columns=[Column("table_name", STRING, "the table"), Column("version", INT64, "its Delta version")],
)

SETS = Table(
    "sets",
    "edition of the set that an `ingest` step holds",
    key=("project", "job", "step", "edition"),
    columns=[
        Column("project", STRING, "the step's `project`, or an id derived from the job file's directory"),
        Column("job", STRING, "name of the job file"),
        Column("step", STRING, "name of the step in that job"),
        Column("edition", INT64, "starts at 1; the highest is current"),
        Column("set_id", STRING, "the set in origins and measurements; null if another step has replaced it"),
        Column("source", STRING, "the set's name"),
        Column("path", STRING, "the ingested file, relative to the directory"),
        Column("settings_id", STRING, "hash of the keys that select the file's columns"),
        Column("reader_version", INT64, "version of the algorithm that read the file"),
        Column("directory", STRING, "absolute path of the job file's directory"),
        Column("relative_directory", STRING, "that directory relative to a local lake"),
    ],
)
