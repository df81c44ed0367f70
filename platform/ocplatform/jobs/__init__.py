"""The job runner. It knows the stage interface, but no particular stage.

- `job`: job files, parsed into validated steps.
- `yaml_loader`: YAML with limits on size, depth and alias expansion.
- `stage`: the base classes `MapStage` and `DriverStage`.
- `model_name`: the type of a job key that names a model.
- `context`: the lake, tracking store, pool and progress of one step.
- `validation`: the checks that run before the first step.
- `selection`: a step's `select`, stored so that it is reproducible.
- `planning`: unit ids, and the units that the ledger lacks.
- `batching`: pending units, split into batches with their inputs.
- `batch_executor`: computes one batch on a worker.
- `versioning`: separates the rows of different algorithm versions.
- `runner`: plans, computes and commits one step.
- `progress`: a running step's counts.
- `cost_estimate`: `ocnet run --plan`.
"""

__all__ = [
    "batch_executor",
    "context",
    "cost_estimate",
    "job",
    "model_name",
    "planning",
    "progress",
    "runner",
    "stage",
    "validation",
    "yaml_loader",
]
