"""Training runs, registered models and their lineage in MLflow.

- `store`: the location of the MLflow store, and connections to it.
- `relocation`: the update of MLflow's absolute artifact paths after a lake has moved.
- `registry`: registration and resolution of models.
- `packaging`: the MLflow model format of a checkpoint.
- `runs`: run plans, fingerprints, metrics and artifacts.
- `lineage`: the inputs and ancestors of a registered model.

Importing MLflow takes seconds, so these modules import it inside functions.
"""

__all__ = ["lineage", "packaging", "registry", "relocation", "runs", "store"]
