"""Runs a lesson in a process that gives way to any acquisition."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bandwise.daemon.viewer.process import give_way


class Teacher:
    """`state` is the newest line from the training process, and `tell` gets each."""

    def __init__(self, folder: Path, tell: Callable[..., None]) -> None:
        self._folder = folder
        self._tell = tell
        self._busy = threading.Lock()
        self.state: dict[str, Any] = {"type": "training", "running": False}

    def start(self, name: str) -> None:
        name = name.strip().removesuffix(".model")
        if not re.fullmatch(r"\w[\w .-]{0,59}", name):
            raise ValueError("Name the model with letters, digits, spaces, dots and dashes.")
        if (self._folder / "models" / f"{name}.model").exists():
            raise ValueError(f"There is a model called {name} already. Choose another name.")
        if not self._busy.acquire(blocking=False):
            raise ValueError("Another model is being trained. Wait for it to finish.")
        threading.Thread(target=self._run, args=[f"{name}.model"], daemon=True).start()

    def _run(self, name: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(self._folder), name]
        line: dict[str, Any] = {"step": "Starting", "share": 0}
        try:
            self._say(line, running=True)
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL
            ) as process:
                for text in process.stdout or ():
                    if "step" in (line := json.loads(text)):
                        self._say(line, running=True)
        finally:
            died = {"error": "Training ended unexpectedly. See the daemon's terminal."}
            self._say(died if "step" in line else line, running=False)
            self._busy.release()

    def _say(self, line: dict[str, Any], running: bool) -> None:
        self.state = {"type": "training", "running": running} | line
        self._tell(**self.state)


if __name__ == "__main__":
    give_way(wholly=True)  # before the slow imports

    from bandwise.daemon.viewer.lesson import learn

    print(json.dumps(learn(Path(sys.argv[1]), sys.argv[2])))
