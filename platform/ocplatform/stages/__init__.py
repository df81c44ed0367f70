"""The stages that a job file may use, one module each. `ocplatform.jobs` runs them.

- `registry`: the stages by name.
- `trial`: runs one stage without a job file or Ray.
- `generate`, `ingest` (with `ingest_rows`): molecules.
- `label`: quantum-chemical properties.
- `films`, `dimers`, `couple`, `mobility`: morphology and charge transport.
- `features`, `pretrain`, `finetune`, `tune`: training.
- `design`: rounds of proposing and labeling molecules.
- `screen`, `shortlist`, `report`: predictions and results.
"""

__all__ = [
    "couple",
    "design",
    "dimers",
    "features",
    "films",
    "finetune",
    "generate",
    "ingest",
    "label",
    "mobility",
    "pretrain",
    "registry",
    "report",
    "screen",
    "shortlist",
    "trial",
    "tune",
]
