"""What the readers of images share: one answer to damaged files, and a bound on memory."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_DECODED_PIXELS = 100_000_000  # of a PNG or JPEG, or one compressed block of a TIFF

_DECODER_ERRORS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Wrap calls to an image library, which may raise nearly anything on a damaged file."""
    try:
        yield
    except _DECODER_ERRORS as error:
        cause = str(error).partition(" [")[0]  # tensorstore appends its source lines
        raise ValueError(f"{path} cannot be decoded ({cause}). Copy or save it again.") from error


def check_decodable(path: Path, rows: int, columns: int) -> None:
    """Refuse pixels that can only be decoded all at once, if they are too many."""
    if rows * columns > MAX_DECODED_PIXELS:
        raise ValueError(
            f"{path} compresses {rows} x {columns} pixels in one piece, and the limit is "
            f"{MAX_DECODED_PIXELS:,}. Save it as a tiled TIFF."
        )
