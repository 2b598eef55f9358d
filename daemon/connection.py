"""How clients find a daemon: one owner-only file for each, among the user's own files."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from platformdirs import user_state_path
from pydantic import Field

from bandwise.daemon.protocol import Message

Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]


class Keys(Message):
    """For CURVE, in Z85: the station's public key, and the client's own pair."""

    station: Key
    public: Key
    secret: Key = Field(repr=False)


class Connection(Message):
    """With keys, the token is the daemon's session, which only a listed client can hear."""

    commands: str
    events: str
    token: str = ""
    folder: str = ""
    keys: Keys | None = None


def write_private(path: Path, text: str) -> None:
    """Whole or not at all, and at no moment readable by another user."""
    draft = path.with_suffix(".draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600, exist_ok=False)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def state_file(path: Path, suffix: str) -> Path:
    digest = hashlib.sha256(os.fsencode(os.path.normcase(path.resolve()))).hexdigest()[:16]
    return user_state_path("bandwise") / f"{digest}{suffix}"


@contextmanager
def exclusive(thing: Path, lock: Path | None = None) -> Iterator[None]:
    """Claim a rig or a folder. The system frees the claim if the process dies."""
    claim = FileLock(lock or state_file(thing, ".lock"))
    try:
        claim.acquire(timeout=0.5)  # a client may be looking at it
    except Timeout:
        raise ValueError(
            f"Another Bandwise daemon is using {thing}. Stop that one first."
        ) from None
    try:
        yield
    finally:
        claim.release()


def folder_lock(folder: Path) -> Path:
    return folder / "daemon.lock"


@contextmanager
def claimed(folder: Path, cfg: Path | None) -> Iterator[None]:
    """Claim a station's folder, and its rig if that is real."""
    with exclusive(folder, folder_lock(folder)), exclusive(cfg) if cfg else nullcontext():
        yield


@contextmanager
def published(connection: Connection) -> Iterator[Path]:
    path = state_file(Path(connection.folder), ".json")
    write_private(path, connection.model_dump_json(indent=2))
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def find(station: str | Path | None = None) -> Connection:
    """`station` is a daemon's folder, configuration or connection file. One daemon needs none."""
    if not (station := station or os.environ.get("BANDWISE_STATION")):
        files = user_state_path("bandwise").glob("*.json")
        running = [found for found in map(_running, files) if found]
        if len(running) > 1:
            folders = ", ".join(sorted(connection.folder for connection in running))
            raise ValueError(f"Several daemons are running. Pass --station with one of: {folders}.")
        if not running:
            raise ConnectionError("No daemon is running. Start one with `bandwise serve`.")
        return running[0]
    path = Path(station).expanduser()
    if path.suffix.lower() == ".json":
        try:
            return Connection.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except ValueError:
            raise ValueError(
                f"{path} is not a connection file. Give the daemon's folder instead."
            ) from None
    if path.is_file() or path.suffix.lower() == ".toml":
        from bandwise.daemon.config import load_config

        path = load_config(path).folder
    if found := _running(state_file(path, ".json")):
        return found
    raise ConnectionError(f"No daemon is running in {path}. Start one with `bandwise serve`.")


def _running(path: Path) -> Connection | None:
    """A daemon that was killed leaves its file behind, but not its claim on the folder."""
    try:
        connection = Connection.model_validate_json(path.read_bytes())
        if (lock := folder_lock(Path(connection.folder))).exists():
            with FileLock(lock, timeout=0):
                pass
    except Timeout:
        return connection
    except (OSError, ValueError):
        pass
    return None
