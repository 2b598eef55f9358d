"""Work that runs beside the band loop, in order, in bounded memory."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class Lane:
    """One thread. With `depth` tasks waiting, `submit` waits too: that is the back-pressure."""

    def __init__(self, name: str, depth: int) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._room = threading.Semaphore(depth)

    def submit(self, task: Callable[[], object]) -> None:
        """The task handles its own errors."""
        self._room.acquire()
        self._thread.submit(task).add_done_callback(lambda _: self._room.release())

    def drain(self) -> None:
        self._thread.submit(lambda: None).result()
