"""What all commands share: `--json`, exit codes, errors without tracebacks, and progress bars."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any, NamedTuple

import typer

from bandwise.daemon.errors import BAD_INPUT, explain

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Bar = Callable[[int, int], None]


class Result(NamedTuple):
    data: dict[str, Any]
    text: str
    code: int = 0

    def show(self, as_json: bool) -> None:
        print(json.dumps(self.data) if as_json else self.text, flush=True)


def complain(message: str, as_json: bool) -> None:
    print(f"Error: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))


def command(function: Callable[..., Result | None]) -> Callable[..., None]:
    """Give a function `--json`, print its result, and exit 2 for bad input or 1 for a failure."""
    parameters = dict(inspect.signature(function).parameters)
    shows_its_own = "as_json" in parameters

    @wraps(function)
    def run(as_json: bool, **options: Any) -> None:
        try:
            result = function(**options, **({"as_json": as_json} if shows_its_own else {}))
        except (ValueError, OSError, RuntimeError, MemoryError, KeyboardInterrupt) as error:
            message = "Interrupted." if isinstance(error, KeyboardInterrupt) else explain(error)
            complain(message, as_json)
            raise typer.Exit(2 if isinstance(error, BAD_INPUT) else 1) from None
        if result:
            result.show(as_json)
            raise typer.Exit(result.code)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters["as_json"] = inspect.Parameter("as_json", keyword, default=False, annotation=AsJson)
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = function.__annotations__ | {"as_json": AsJson}
    return run


@contextmanager
def bars(timed: bool = True) -> Iterator[Callable[[str], Bar]]:
    """Gives a function that adds a named bar. They are drawn on stderr, if that is a terminal.

    A `timed` bar guesses the time left from its own pace.
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns()[: None if timed else -1],
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
    ) as progress:
        task = progress.add_task("", total=None, visible=False)

        def bar(name: str) -> Bar:
            return lambda done, total: progress.update(
                task, description=name, completed=done, total=total, visible=True
            )

        yield bar
