"""The `ocnet` command line. Commands import their workflows lazily, so that `--help` is fast.

- `main`: the entry point, and the list of commands.
- `options`: arguments and options that several commands share.
- `output`, `progress`, `run_display`: tables, progress bars, and the summaries of `ocnet run`.
- `predict`, `design`, `finetune`, `tune`, `generate`, `label`, `film`, `couple`, `mobility`: the file commands.
- `run`, `lake`, `tracking`: the lake commands.
"""

__all__ = ["main"]
