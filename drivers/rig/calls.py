"""Every call to a device goes through here, so that each fault and each hang has a name."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bandwise.drivers.rig.errors import DeviceError, RigError

ADVICE = "Check its power and cable."


class Calls:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._pending: tuple[str, float] | None = None

    @contextmanager
    def to(self, subject: str, action: str, extra_s: float = 0) -> Iterator[None]:
        """For example `with calls.to("The camera", "take a frame"):`."""
        # One second more than `until` waits, so that a slow device is not taken for a hung one.
        deadline = time.monotonic() + self.timeout_s + extra_s + 1
        self._pending = f"{subject} stopped answering when asked to {action}. {ADVICE}", deadline
        try:
            yield
        except RigError:
            raise
        except Exception as error:  # adapters raise what they like
            said = str(error).strip().rstrip(".")
            raise DeviceError(f"{subject} failed to {action}: {said}. {ADVICE}") from error
        finally:
            self._pending = None

    def until(self, done: Callable[[], object], problem: str, extra_s: float = 0) -> None:
        """Poll. The core's own wait does so only every 10 ms."""
        deadline = time.monotonic() + self.timeout_s + extra_s
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{problem} after {self.timeout_s + extra_s:g} s")
            time.sleep(0.001)

    def hung(self) -> str | None:
        """For another thread to ask: a call that hangs can only be ended with its process."""
        pending = self._pending
        return pending[0] if pending and time.monotonic() > pending[1] else None


def within(seconds: float, task: Callable[[], object]) -> None:
    """Try a task that a hung device may never let end."""
    thread = threading.Thread(target=task, daemon=True)
    thread.start()
    thread.join(seconds)
