"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an unused sibling of `path`, and move what is written there into place on success.

    The caller makes a file or a folder at the yielded path, whose name ends as `path` does.
    It reaches the disk before it gets its name, so a power cut leaves nothing half written.
    """
    path = Path(path)
    _refuse_existing(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = hidden_sibling(path)
    try:
        yield draft
        for entry in [*draft.rglob("*"), draft]:
            _flush(entry)
        _refuse_existing(path, overwrite)
        _move(draft, path)
        _flush(path.parent)
    except BaseException:
        _discard(draft)
        raise


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if not overwrite and path.exists():
        raise FileExistsError(f"{path} already exists. Pass --overwrite to replace it.")


def hidden_sibling(path: Path) -> Path:
    return path.parent / f".{secrets.token_hex(4)}.{path.name}"


def _move(draft: Path, path: Path) -> None:
    if path.exists() and path.is_dir() != draft.is_dir():
        kind = "folder" if path.is_dir() else "file"
        raise FileExistsError(f"{path} is a {kind}, unlike what would replace it. Use a new name.")
    if not path.is_dir():
        draft.replace(path)
        return
    old = path.rename(hidden_sibling(path))  # no system renames onto a folder that has contents
    try:
        draft.rename(path)
    except BaseException:
        old.rename(path)
        raise
    _discard(old)


def _flush(path: Path) -> None:
    windows = sys.platform == "win32"  # which flushes writable files only, and no folders
    if windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _discard(path: Path) -> None:
    with suppress(OSError):  # the fault that led here is the one to report
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
