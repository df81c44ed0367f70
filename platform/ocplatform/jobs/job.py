"""Job files: named steps, each an instance of a stage."""

import difflib
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from pkgutil import resolve_name

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ocnet.errors import InputError
from ocplatform.cluster.resources import Resources
from ocplatform.jobs.stage import Stage
from ocplatform.jobs.yaml_loader import parse_yaml, read_yaml

type StageRegistry = Mapping[str, str]  # From a stage's name to the `module:Class` that implements it.

_STEP_NAME = re.compile(r"[A-Za-z][\w-]{0,99}", re.ASCII)
_MAX_REPORTED_ERROR_COUNT = 5
_abbreviate = reprlib.Repr(maxstring=120, maxother=120, maxlevel=2).repr


@dataclass(frozen=True)
class Job:
    """A named sequence of steps.

    Attributes:
        steps: The stages by step name, in execution order.
        text: The job's YAML, with the overrides applied.
        directory: The job file's directory, or the working directory for a shipped job. It identifies the project.
    """

    name: str
    steps: dict[str, Stage]
    text: str = ""
    directory: Path = field(default_factory=Path.cwd)


def load_job(reference: str | Path, stages: StageRegistry, overrides: Sequence[str] = ()) -> Job:
    """Read and validate a job file.

    Args:
        reference: A path, or the name of a shipped job.
        stages: The stages that the job may use.
        overrides: Changes to its settings, each as `STEP.KEY=VALUE`.

    Raises:
        InputError: If the file is missing, or it or an override is invalid.
    """
    path = _find_job_file(str(reference))
    document = read_yaml(path)
    if not isinstance(document, dict) or not isinstance(document.get("steps"), dict) or not document["steps"]:
        keys = f" (found: {_abbreviate(list(document))})" if isinstance(document, dict) else ""
        raise InputError(f"{path.name} needs `steps:`, a mapping from each step's name to its settings{keys}.")
    if unknown_keys := document.keys() - {"steps"}:
        key = _abbreviate(min(map(str, unknown_keys)))
        raise InputError(f"{path.name}: unknown key {key}. The only top-level key is `steps`.")
    for override in overrides:
        _apply_override(override, document["steps"])
    steps = {name: parse_step(name, settings, path, stages) for name, settings in document["steps"].items()}
    directory = path.parent if Path(reference).is_file() else Path.cwd()
    return Job(path.stem, steps, yaml.safe_dump(document, sort_keys=False, allow_unicode=True), directory)


def parse_step(name: object, settings: object, path: Path, stages: StageRegistry) -> Stage:
    """Instantiate one step of a job.

    Args:
        name: The step's name, which is also its stage unless `settings` has the key `stage`.
        settings: The step's keys and values, or None.
        path: The job file. Relative paths in `settings` start from its directory.
        stages: The stages that the step may use.

    Raises:
        InputError: If the name, the stage, a key or a value is invalid.
    """
    location = f"{path.name}, step {str(name)[:100]}"
    if not isinstance(name, str) or not _STEP_NAME.fullmatch(name):
        raise InputError(f"{location}: a name is a letter followed by up to 99 letters, digits, _ or -.")
    if settings is not None and not isinstance(settings, dict):
        raise InputError(f"{location}: expected settings such as {{count: 100}}; got {_abbreviate(settings)}.")
    values = dict(settings or {})
    stage_name = str(values.pop("stage", name))
    if stage_name not in stages:
        raise InputError(f"{location}: {format_unknown_name('stage', stage_name, stages)}")
    stage_class: type[Stage] = resolve_name(stages[stage_name])
    if "settings" in values:
        raise InputError(f"{location}: {format_unknown_name('key', 'settings', stage_class.get_job_keys())}")
    try:
        return stage_class.model_validate(values, context={"directory": path.parent})
    except ValidationError as error:
        messages = [_format_error(details, stage_class) for details in error.errors()[:_MAX_REPORTED_ERROR_COUNT]]
        raise InputError(f"{location}: {' '.join(messages)}") from None


def format_unknown_name(kind: str, name: object, known_names: Iterable[str]) -> str:
    """Return a message that `name` is not a known `kind`, with the closest of `known_names`, or else all of them."""
    known_names = list(known_names)
    matches = difflib.get_close_matches(str(name), known_names, n=1)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Known: {', '.join(known_names)}."
    return f"unknown {kind} {_abbreviate(name)}. {hint}"


def _find_job_file(reference: str) -> Path:
    if Path(reference).is_file():
        return Path(reference).resolve()
    package = Path(str(resources.files("ocplatform"))).resolve()
    # A wheel has the shipped jobs inside the package, and a checkout at its top level.
    directory = package / "job_files" if (package / "job_files").is_dir() else package.parents[1] / "jobs"
    shipped_jobs = {path.stem: path for path in sorted(directory.glob("*.yaml"))}
    if reference not in shipped_jobs:
        raise InputError(f"There is no job file {reference}. The shipped jobs are: {', '.join(shipped_jobs)}.")
    return shipped_jobs[reference]


def _apply_override(override: str, steps: dict) -> None:
    source = f"override {_abbreviate(override)}"
    target, separator, value = override.partition("=")
    *parents, key = target.split(".")
    if not separator or not parents:
        raise InputError(f"{source}: expected STEP.KEY=VALUE, such as generate.count=1000.")
    if parents[0] not in steps:
        raise InputError(f"{source}: {format_unknown_name('step', parents[0], map(str, steps))}")
    settings = steps
    for parent in parents:
        if not isinstance(settings.get(parent) or {}, dict):
            raise InputError(f"{source}: {parent} is not a mapping.")
        settings[parent] = dict(settings.get(parent) or {})  # Copied, because YAML aliases refer to one mapping.
        settings = settings[parent]
    settings[key] = value if key == "select" and value else parse_yaml(value, source)


def _format_error(details: ErrorDetails, stage_class: type[Stage]) -> str:
    location = [str(part) for part in details["loc"] if part != "settings"]
    key = ".".join(location)
    if details["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        resource_keys = [f"resources.{name}" for name in Resources.model_fields]
        known_keys = resource_keys if location[0] == "resources" else stage_class.get_job_keys()
        return format_unknown_name("key", key, known_keys)
    if details["type"] == "missing":
        return f"{key} is required."
    message = details["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}; got {_abbreviate(details['input'])}." if key else f"{message}."
