"""Faults, in words for the person who has to mend them."""

from typing import Any

BAD_INPUT = (
    ValueError,
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def explain(error: BaseException) -> str:
    from pydantic import ValidationError  # --help does without it

    if isinstance(error, ValidationError):
        return "; ".join(map(_problem, error.errors()[:5])) + "."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    return str(error) or type(error).__name__


def _problem(detail: Any) -> str:
    where = ".".join(str(part)[:60] for part in detail["loc"])
    what: str = "unknown key" if detail["type"] == "extra_forbidden" else detail["msg"][:300]
    what = what.removeprefix("Value error, ")
    return f"{where}: {what}" if where else what
