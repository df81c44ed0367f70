"""Atomic file replacement: a reader sees the previous file or the complete new one."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_SUFFIX_LENGTH = 16


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block exits without an exception.

    The temporary file is hidden, and has the suffix and permissions of `path`. Parent directories are created, and a
    symbolic link is followed.

    Raises:
        OSError: If the file cannot be created or renamed.
    """
    target = path.resolve()
    temporary_path = target.with_name(f".partial-{secrets.token_hex(8)}{path.suffix[:_MAX_SUFFIX_LENGTH]}")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path.touch(mode=target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_files_atomically(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files move into `directory` if the block exits without an exception.

    Each file is replaced atomically, and none before all are complete. Other files in `directory` are kept.

    Raises:
        OSError: If `directory` cannot be created or written.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".partial-") as temporary_directory:
        yield Path(temporary_directory)
        for path in sorted(Path(temporary_directory).iterdir()):
            path.replace(directory / path.name)
