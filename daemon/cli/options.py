"""Options that several commands take."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

Station = Annotated[
    Path | None,
    Option(help="The daemon's folder, configuration or connection file, if several are running."),
]
Bands = Annotated[Literal["all", "model"], Option(help="Take every band, or only the model's.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]
Size = Annotated[str, Option(metavar="ROWSxCOLS", help="The camera's size in pixels.")]
Seed = Annotated[int, Option(min=0, max=200_000)]

Values = Annotated[
    Literal["counts", "transmittance", "optical-density"] | None,
    Option(case_sensitive=False, help="What the cubes hold, if they do not say."),
]
White = Annotated[Path | None, Option(help="The white reference, for raw counts.")]
Dark = Annotated[Path | None, Option(help="The dark reference, for raw counts.")]
Wavelengths = Annotated[
    str | None,
    Option(metavar="NM", help="The bands in the file's order: 420:730:10, or 450,550,650."),
]
PixelSize = Annotated[float | None, Option(help="The pixel size, if the cubes do not say.")]


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[x*\u00d7]\s*(\d+)\s*", text, re.IGNORECASE)):
        raise ValueError(f"--size must be like 512x512, not {text!r}.")
    return int(match[1]), int(match[2])


def parse_wavelengths(text: str) -> list[float]:
    from bandwise.daemon.config import Range

    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        start, stop, step = map(float, text.split(":"))
        return Range(start=start, stop=stop, step=step).values()
    except ValueError:
        raise ValueError(f"{text!r} is not like 420:730:10 or 450,550,650.") from None


def cube_options(
    values: Values = None,
    white: White = None,
    dark: Dark = None,
    wavelengths: Wavelengths = None,
    pixel_size_um: PixelSize = None,
) -> dict[str, Any]:
    """Keyword arguments for `open_cube`."""
    return {
        "values": values,
        "white": white and white.absolute(),
        "dark": dark and dark.absolute(),
        "wavelengths_nm": wavelengths and parse_wavelengths(wavelengths),
        "pixel_size_um": pixel_size_um,
    }


def groups(**builders: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Share options: a builder's parameters become the command's, which gets what it builds."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def run(**options: Any) -> Any:
            built = {
                name: build(**{key: options.pop(key) for key in signature(build).parameters})
                for name, build in builders.items()
            }
            return function(**options, **built)

        parameters = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for source in (function, *builders.values())
            for parameter in signature(source).parameters.values()
            if source is not function or parameter.name not in builders
        ]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
