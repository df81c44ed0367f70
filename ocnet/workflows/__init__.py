"""The Python form of each file command: a source of molecules in, a table out.

- `predict`, `embed`, `evaluate`, `finetune`: the learned models. `featurization` is their shared input step,
  and `explain` adds orbital maps and group effects to predictions.
- `design`, `design_sources`: proposals of molecules that meet goals.
- `generate`, `label`: new molecules, and quantum-chemical labels.
- `film`, `couple`, `mobility`: films and charge transport. `pair_couplings` selects the coupling backend.
- `rows`: result streams, and the parallel map over a table's rows.
"""

__all__ = [
    "couple",
    "design",
    "embed",
    "evaluate",
    "film",
    "finetune",
    "generate",
    "label",
    "mobility",
    "pair_couplings",
    "predict",
    "rows",
]
