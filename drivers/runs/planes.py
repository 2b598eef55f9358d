"""Zarr arrays of (planes, rows, columns) in which a plane is whole or absent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorstore as ts
from numpy.typing import DTypeLike, NDArray

STRIP_ROWS = 64  # the least that a reader must decode


def plane_file(index: int) -> str:
    """The name of the one file that holds a plane."""
    return f"c.{index}.0.0"


class Planes:
    """Each plane is one shard, which tensorstore flushes to disk and then renames into place.

    Reading a plane that is absent or damaged raises ValueError; it never gives zeros.
    """

    def __init__(self, path: Path, array: ts.TensorStore) -> None:
        self.path = path
        self._array = array
        count, rows, columns = array.shape
        self.shape = (count, rows, columns)

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> Self:
        with writing(path):
            spec = array_spec(path) | {"metadata": _metadata(shape, np.dtype(dtype))}
            return cls(path, ts.open(spec, create=True).result())

    @classmethod
    def open(cls, path: Path) -> Self:
        with reading(path):
            return cls(path, ts.open(array_spec(path)).result())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> NDArray[Any]:
        return np.asarray(self.read([range(len(self))[index]], range(self.shape[1]))[0])

    def __setitem__(self, index: int, plane: NDArray[Any]) -> None:
        dtype = self._array.dtype.numpy_dtype
        if plane.shape != self.shape[1:] or plane.dtype != dtype:
            raise ValueError(
                f"{self.path} takes {self.shape[1:]} {dtype}, not {plane.shape} {plane.dtype}."
            )
        with writing(self.path):  # nothing is cached, so the plane is let go once it is written
            self._array[index].write(plane, can_reference_source_data_indefinitely=True).result()

    def holds(self, index: int) -> bool:
        return (self.path / plane_file(index)).is_file()

    def read(self, planes: Sequence[int], rows: range) -> NDArray[Any]:
        """A fresh array of (planes, rows, columns)."""
        out = np.empty((len(planes), len(rows), self.shape[2]), self._array.dtype.numpy_dtype)
        with reading(self.path):
            for target, plane in zip(out, planes, strict=True):
                strip = self._array[plane, rows.start : rows.start + len(rows)]
                target[:] = strip.read().result()
        return out


def array_spec(path: Path) -> dict[str, Any]:
    return {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": f"{path.resolve().as_posix()}/"},
        "fill_missing_data_reads": False,
        "store_data_equal_to_fill_value": True,
    }


def _metadata(shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    _, rows, columns = shape
    shuffle = "bitshuffle" if dtype.itemsize > 1 else "noshuffle"  # drops a camera's unused bits
    codecs = [
        named("bytes", endian="little"),
        named("blosc", cname="lz4", clevel=1, shuffle=shuffle, typesize=dtype.itemsize),
        {"name": "crc32c"},
    ]
    return {
        "shape": shape,
        "data_type": dtype.name,
        "dimension_names": ["c", "y", "x"],
        "chunk_grid": named("regular", chunk_shape=[1, rows + -rows % STRIP_ROWS, columns]),
        "chunk_key_encoding": named("default", separator="."),
        "codecs": [named("sharding_indexed", chunk_shape=[1, STRIP_ROWS, columns], codecs=codecs)],
    }


def named(name: str, **configuration: object) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:  # tensorstore's one exception, even for a full disk
        cause = str(error).partition(" [")[0].rpartition(": ")[2]  # the system's own words
        raise OSError(f"Cannot write {path}: {cause}") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path} is damaged or lacks a part. Copy it again, whole.") from error
