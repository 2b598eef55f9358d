"""For work that waits on files, or releases the interpreter."""

from collections.abc import Iterable, Iterator
from typing import Any

from joblib import Parallel, effective_n_jobs


def in_threads(tasks: Iterable[Any], here: bool = False) -> Iterator[Any]:
    """The results of joblib's `tasks`, in order. Unless `here`, a cluster may run them."""
    jobs = effective_n_jobs(None)  # joblib forgets the configured number when it turns to threads
    require = "sharedmem" if here else None
    yield from Parallel(jobs, return_as="generator", prefer="threads", require=require)(tasks)
