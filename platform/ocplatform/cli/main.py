"""The entry point of the `ocnet` command."""

import signal
import sys
from typing import NoReturn

import typer

from ocnet.errors import InputError
from ocplatform.cli import couple, design, film, finetune, generate, label, lake, mobility, predict, run, tracking, tune
from ocplatform.cli.progress import replace_control_characters
from ocplatform.cluster.submission import use_uploaded_code

COMMANDS: list = [
    predict.predict,
    predict.embed,
    finetune.finetune,
    tune.tune,
    predict.evaluate,
    design.design,
    generate.generate,
    label.label,
    film.film,
    couple.couple,
    mobility.mobility,
    run.run,
    lake.sql,
    lake.status,
    tracking.lineage,
    tracking.report,
    lake.maintain,
]

app = typer.Typer(
    help="Predict how organic electronic materials behave. Start with: ocnet predict 'c1ccc2cc3ccccc3cc2c1'",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"max_content_width": 120, "help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(command)


def main() -> None:
    """Run the command in `sys.argv`. An `InputError` exits with 2, and an operating-system error with 1."""
    use_uploaded_code()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # Not every locale has λ and Å.
    # Handling SIGTERM like SIGINT terminates the workers and removes temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except InputError as error:
        _exit_with_error(error, exit_code=2)
    except OSError as error:
        _exit_with_error(error, exit_code=1)


def _exit_with_error(error: Exception, exit_code: int) -> NoReturn:
    typer.echo("\n".join(map(replace_control_characters, f"Error: {error}".split("\n"))), err=True)
    sys.exit(exit_code)
