"""Runs the real daemon as a child process, for the demo, tests and benchmarks."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from bandwise.daemon.client import Client
from bandwise.daemon.config import Config


@dataclass(frozen=True)
class Daemon:
    process: "subprocess.Popen[bytes]"
    config: Config

    @cached_property
    def ready(self) -> dict[str, str]:
        """Its addresses, once it has printed them."""
        assert self.process.stdout
        answer: dict[str, str] = json.loads(
            self.process.stdout.readline() or '{"error": "The daemon died."}'
        )
        if "error" in answer:
            raise (ValueError if self.process.wait() == 2 else RuntimeError)(answer["error"])
        return answer

    def connect(self) -> Client:
        return Client(self.ready["connection"])


@contextmanager
def launched(config: Config) -> Iterator[Daemon]:
    """The daemon ends with this block, or with this process."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "station.toml")
        path.write_text(tomli_w.dumps(config.model_dump(mode="json", exclude_none=True)), "utf-8")
        command = ["-P", "-m", "bandwise", "serve", str(path), "--json", f"--parent={os.getpid()}"]
        with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE) as process:
            try:
                yield Daemon(process, config)
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(15)
                process.kill()
