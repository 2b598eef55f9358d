"""Runs the real daemon as a child process, for the demo, tests and benchmarks."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from bandwise.daemon.client import Client
from bandwise.daemon.config import Config


@dataclass(frozen=True)
class Daemon:
    process: "subprocess.Popen[bytes]"
    config: Config

    def connect(self) -> Client:
        """Wait until it is ready, once."""
        assert self.process.stdout
        answer = json.loads(self.process.stdout.readline() or '{"error": "The daemon died."}')
        if "error" in answer:
            raise (ValueError if self.process.wait() == 2 else RuntimeError)(answer["error"])
        return Client(answer["connection"])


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
