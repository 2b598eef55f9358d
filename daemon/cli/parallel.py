"""Where joblib's tasks run: on this machine's cores, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option


@contextmanager
def parallel(
    jobs: Annotated[int | None, Option(min=1, help="Cores to use.  [default: all]")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the files.")
    ] = None,
) -> Iterator[None]:
    from joblib import parallel_config

    if scheduler is None:
        with parallel_config(n_jobs=jobs or -1):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask: pip install ".[dask]" in a clone.') from None
    with Client(scheduler, timeout=10), parallel_config("dask", n_jobs=-1):  # type: ignore[no-untyped-call]
        yield
