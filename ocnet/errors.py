"""Error types: `InputError` rejects a whole request, while `ItemError` and `Failure` affect a single item."""

from dataclasses import dataclass
from typing import Literal, Self

# These values are stored in the `kind` column of the lake's `failures` table, except for the transient one.
FailureKind = Literal[
    "input",  # an invalid molecule or value
    "unsupported",  # valid, but over a limit or outside the method's scope
    "geometry",  # conformer generation or packing failed, or a bond broke
    "convergence",
    "timeout",
    "crash",  # native code aborted
    "error",  # an unexpected exception
    "infrastructure",  # out of memory or disk space, or killed externally: independent of the item
]


class InputError(ValueError):
    """An unusable file, option or setting. The message names the parameter, the value and the remedy."""


@dataclass(frozen=True)
class Failure:
    """The outcome of a failed item.

    Attributes:
        kind: The category of the cause.
        reason: A one-line message for the user.
        diagnostics: The end of the engine's output, or a traceback.
    """

    kind: FailureKind
    reason: str
    diagnostics: str = ""

    @property
    def is_transient(self) -> bool:
        """Whether the cause is independent of the item, so that a retry can succeed."""
        return self.kind == "infrastructure"


class ItemError(Exception):
    """A failure of one molecule, dimer or film. `kind`, `reason` and `diagnostics` are stored in `failure`."""

    def __init__(self, kind: FailureKind, reason: str, diagnostics: str = "") -> None:
        super().__init__(kind, reason, diagnostics)
        self.failure = Failure(kind, reason, diagnostics)

    @classmethod
    def from_failure(cls, failure: Failure) -> Self:
        """Return the exception that raises `failure` again."""
        return cls(failure.kind, failure.reason, failure.diagnostics)

    def __str__(self) -> str:
        return self.failure.reason
