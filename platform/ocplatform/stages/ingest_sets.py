"""Which ingested sets are current, and which `ingest` step holds each.

A set is one content of one file. A step is identified by its project, job and name, and claims one set at a time in the
append-only table `sets`. Steps with identical files share a set, whose rows are deleted when its last claim ends.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ocnet.errors import InputError
from ocplatform.lake.schema import Row, compute_stable_id, quote_literal
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import FAILURES, SETS
from ocplatform.lake.tables.molecules import MEASUREMENTS, ORIGINS

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext


@dataclass(frozen=True)
class SetClaim:
    """A row of `sets`, which documents the fields. `directory` is None if the job file names its project."""

    project: str
    job: str
    step: str
    set_id: str | None
    source: str
    path: str | None = None
    settings_id: str | None = None
    reader_version: int = 1
    directory: str | None = None
    relative_directory: str | None = None
    edition: int = 0

    @property
    def owner(self) -> tuple[str, str, str]:
        """The step that made the claim."""
        return self.project, self.job, self.step

    def has_content(self, content_id: str) -> bool:
        """Return whether the set was read from the file and settings that hash to `content_id`."""
        return (self.set_id or "").startswith(f"{content_id}-")


class SetRegistry:
    """The claims in the lake of `context`, as they concern its step, which reads a set called `source`."""

    def __init__(self, context: StepContext, source: str) -> None:
        self._context, self._source = context, source
        self._history = _read_claims(context.lake)
        self._latest = {claim.owner: claim for claim in self._history}
        self._directory = str(context.job.directory.resolve())
        is_local = context.lake.is_local
        self._relative_directory = os.path.relpath(self._directory, context.lake.uri) if is_local else None

    @property
    def current_claims(self) -> list[SetClaim]:
        """The claims that have not been replaced."""
        return [claim for claim in self._latest.values() if claim.set_id]

    def build_claim(self, project: str | None, path: Path, settings_id: str, content_id: str) -> SetClaim:
        """Return the step's claim, without a set, on the file at `path`.

        Args:
            project: The name that the job file gives. Default: an id that is derived from its directory.
            path: The file.
            settings_id: The hash of the keys that select the file's columns.
            content_id: The hash of the file, the set's name and those keys.

        Raises:
            InputError: The file may be either a correction of a stored set or another project's file.
        """
        job, step = self._context.job.name, self._context.step
        claim = SetClaim("", job, step, None, self._source, os.path.relpath(path, self._directory), settings_id)
        if project:
            return replace(claim, project=project)
        # The relative directory identifies a project that was moved or copied together with its lake.
        own_claims = [other for other in self._history if other.directory == self._directory] or [
            other
            for other in self._history
            if other.directory and other.relative_directory
            if other.relative_directory == self._relative_directory
        ]
        project = (
            own_claims[-1].project
            if own_claims
            else f"{Path(self._directory).name}-{compute_stable_id(self._directory)[:6]}"
        )
        claim = replace(claim, project=project, directory=self._directory, relative_directory=self._relative_directory)
        return claim if claim.owner in self._latest else self._resolve_missing_directory(claim, content_id)

    def _resolve_missing_directory(self, claim: SetClaim, content_id: str) -> SetClaim:
        """Handle the same step in a directory that does not exist here: it was moved, or is on another machine."""
        candidates = [
            other
            for other in self.current_claims
            if (other.job, other.step, other.source) == (claim.job, claim.step, claim.source)
            and other.directory
            and not os.path.isdir(other.directory)  # noqa: PTH112 (Path.is_dir may raise PermissionError)
        ]
        if identical := next((other for other in candidates if other.has_content(content_id)), None):
            return identical
        if candidates:
            raise InputError(
                f"The lake has a different set called {claim.source!r} from the same job and step in "
                f"{candidates[-1].directory}, which does not exist here. To replace that set, give this step "
                f"`project: {candidates[-1].project}`. To keep both, give it any other `project`."
            )
        return claim

    def find_unclaimed_set(self, claim: SetClaim) -> tuple[SetClaim | None, int]:
        """Return the set called `source` that predates the table `sets`, if any, and the count of editions so far.

        The set is returned as a claim by the project of `claim`, since its own project was not recorded.
        """
        predicate = f"stage = 'ingest' AND starts_with(method, {quote_literal(self._source + '@')})"
        editions = self._context.lake.query(f"""
            SELECT job, step, method[{len(self._source) + 2}:] AS set_id,
                method IN (SELECT method FROM failures WHERE {predicate})
                OR set_id IN (SELECT DISTINCT set_id FROM origins WHERE source = {quote_literal(self._source)})
            FROM (SELECT job, step, method, max(finished_at) AS finished_at FROM ledger WHERE {predicate} GROUP BY ALL)
            ORDER BY finished_at DESC
        """).rows()
        claimed_ids = {other.set_id for other in self._history}
        for job, step, set_id, has_rows in editions:
            if has_rows and set_id not in claimed_ids and "@" not in set_id:
                return replace(claim, job=job, step=step, set_id=set_id, reader_version=1), len(editions)
        return None, len(editions)

    def commit_claim(self, claim: SetClaim, unclaimed: SetClaim | None) -> None:
        """Record `claim`, and end the claims that it replaces. `unclaimed` is from `find_unclaimed_set`."""
        new_claims = []
        if unclaimed and unclaimed.owner == claim.owner and unclaimed.set_id != claim.set_id:
            new_claims.append(unclaimed)  # It is recorded so that `delete_replaced_sets` finds it.
        stored = self._latest.get(claim.owner)
        if new_claims or not stored or (stored.set_id, stored.reader_version) != (claim.set_id, claim.reader_version):
            new_claims.append(claim)
        for other in self.current_claims:
            if other.owner != claim.owner and self._is_replaced(other, claim):
                new_claims.append(replace(other, set_id=None))
        rows = []
        for new_claim in new_claims:
            edition = previous.edition + 1 if (previous := self._latest.get(new_claim.owner)) else 1
            self._latest[new_claim.owner] = numbered = replace(new_claim, edition=edition)
            rows.append(_encode_claim(numbered))
        if rows:
            self._context.writer.add({SETS: rows})

    def _is_replaced(self, other: SetClaim, claim: SetClaim) -> bool:
        if other.project != claim.project:  # It is the same step only if `project` has just been added to it.
            return other.directory == self._directory and (other.job, other.step) == (claim.job, claim.step)
        if other.source != claim.source or other.set_id == claim.set_id:
            return False
        is_same_file = (other.path, other.settings_id) == (claim.path, claim.settings_id)
        is_renamed_step = other.job == claim.job and other.step not in self._context.job.steps
        return is_same_file or is_renamed_step

    def delete_replaced_sets(self, project: str) -> None:
        """Delete the rows of each set that `project` or this directory once claimed, and that no step claims now."""
        current_ids = {claim.set_id for claim in self.current_claims}
        methods_by_set = {
            claim.set_id: f"{claim.source}@{claim.set_id}"
            for claim in self._history
            if claim.set_id and claim.set_id not in current_ids
            if claim.project == project or claim.directory == self._directory
        }
        if methods_by_set:
            writer = self._context.writer
            for table in (MEASUREMENTS, ORIGINS):
                writer.delete(table, f"set_id IN ({', '.join(map(quote_literal, methods_by_set))})")
            writer.delete(FAILURES, f"method IN ({', '.join(map(quote_literal, methods_by_set.values()))})")


def _read_claims(lake: Lake) -> list[SetClaim]:
    columns = "project, job, step, set_id, source, path, settings_id, reader_version, directory, relative_directory"
    return [SetClaim(*row) for row in lake.query(f"SELECT {columns}, edition FROM sets ORDER BY edition").rows()]


def _encode_claim(claim: SetClaim) -> Row:
    return {
        "project": claim.project,
        "job": claim.job,
        "step": claim.step,
        "edition": claim.edition,
        "set_id": claim.set_id,
        "source": claim.source,
        "path": claim.path,
        "settings_id": claim.settings_id,
        "reader_version": claim.reader_version,
        "directory": claim.directory,
        "relative_directory": claim.relative_directory,
    }
