"""Bands in, in any order; a map out. The cube is never held."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from joblib import cpu_count
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bandwise.models import kernel
from bandwise.models.classifier import Classifier, planes
from bandwise.models.lanes import WIDTH
from bandwise.models.maps import Map, PackedMap
from bandwise.models.tissue import Pooling

BLOCK_BANDS = 16  # each sweep through the features' memory takes in at least this many bands
BLOCK_PX = 1 << 24  # or as many as have this many pixels
THREAD_PX = 1 << 16  # less work than this is not worth a thread
COPY_PX = 1 << 20
THREADS = min(cpu_count(), 8)
_NO_BYTES, _NO_FLOATS = np.empty((0, 0, 0), np.uint8), np.empty((0, 0, 0), np.float32)
_pool = ThreadPoolExecutor(THREADS, thread_name_prefix="kernel")


class Frames(Protocol):
    """Bands x rows x columns, perhaps read on demand."""

    def __len__(self) -> int: ...
    def __getitem__(self, band: int, /) -> NDArray[Any]: ...


class Live:
    """Classifies one field after another under one calibration. See `Model.live`."""

    def __init__(
        self,
        classifier: Classifier,
        pooling: Pooling,
        classes: tuple[str, ...],
        dark: ArrayLike,
        white: Frames,
        saturation: float | None,
    ) -> None:
        self._classes = classes
        self._needed = frozenset(classifier.bands.tolist())
        self._weights = planes(classifier.weights, pooling).astype(np.float32)
        self._features = len(classifier.weights)
        self._rule = _rule(classifier, pooling)
        reference = white[pooling.tissue_band] if len(white) == self._weights.shape[1] else None
        if reference is None or reference.ndim != 2:
            raise ValueError(f"white must be {self._weights.shape[1]} bands x rows x columns.")
        self.shape = rows, columns = reference.shape
        if np.shape(dark) not in ((), self.shape):
            raise ValueError(f"dark has shape {np.shape(dark)}, but white frames {self.shape}.")
        if saturation is None:
            saturation = _full_scale(max(np.nanmax(white[band]) for band in self._needed))
        self._saturation = float(saturation)

        # The system lends memory as it is written, so what a model never uses costs nothing.
        tiles = -(-columns // WIDTH)
        self._room = min(len(self._needed), max(BLOCK_BANDS, BLOCK_PX // (rows * columns)))
        self._sums = _zeros((rows, tiles, len(self._weights), WIDTH), np.float32)
        staged = rows, self._room, (tiles | 1) * WIDTH  # an even count would crowd some cache sets
        self._frames = _zeros(staged, np.uint16), _zeros(staged, np.float32)
        self._staged: tuple[list[int], list[int]] = [], []

        # References that are the same in every row, as a file's are, are kept as one row.
        rows = 1 if np.ndim(dark) == 0 and reference.strides[0] == 0 else rows
        self._dark = np.full((rows, tiles * WIDTH), np.nan, np.float32)  # invalid past the edge
        self._dark[:, :columns] = dark
        self._offset = _zeros((rows, *self._sums.shape[1:]), np.float32)
        for band in sorted(self._needed):
            self._stage(band, white[band][:rows])
            if self._waiting == self._room or band == max(self._needed):
                self._fold(self._offset, self._offset, sign=1)
        self.reset()

    def reset(self) -> None:
        """Start the next field."""
        self._base = self._offset
        self._seen: set[int] = set()
        self._staged = [], []

    @property
    def missing(self) -> list[int]:
        """The bands that the map still waits for."""
        return sorted(self._needed - self._seen)

    def push(self, band: int, frame: ArrayLike) -> None:
        """Take the raw counts of one band. The caller may reuse `frame` at once."""
        frame = np.asarray(frame)
        if not 0 <= band < self._weights.shape[1]:
            raise ValueError(f"There is no band {band}: the model has {self._weights.shape[1]}.")
        if frame.shape != self.shape:
            raise ValueError(f"Band {band} has shape {frame.shape}, but white has {self.shape}.")
        if band in self._seen:
            raise ValueError(f"Band {band} was pushed twice. Call reset() between fields.")
        if band in self._needed:
            if self._waiting == self._room:
                self.flush()
            self._stage(band, frame)
        self._seen.add(band)

    def flush(self) -> None:
        """Add the waiting bands to the features now. Called while idle, it hastens the map."""
        if self._waiting:
            self._fold(self._sums, self._base, sign=-1)
            self._base = self._sums

    def features(self) -> NDArray[np.float32]:
        """`weights @ OD`, features x rows x columns; NaN where a band could not be measured."""
        self._require_all()
        self.flush()
        tiles = self._sums[:, :, : self._features].transpose(2, 0, 1, 3).copy()
        return tiles.reshape(self._features, self.shape[0], -1)[:, :, : self.shape[1]]

    def map(self, out: Map | None = None) -> Map:
        """The field's map. Passing an earlier one as `out` overwrites it and allocates nothing."""
        out = out or Map.empty(self._classes, self.shape)
        shapes = out.probability.shape, out.labels.shape, out.status.shape
        if shapes != ((len(self._classes), *self.shape), self.shape, self.shape):
            raise ValueError("out is the map of another model or another size of field.")
        self._classify(kernel.Output(out.probability, _NO_BYTES, out.labels, out.status))
        return out

    def packed_map(self) -> PackedMap:
        """The same, written straight into new arrays that are fit to send."""
        labels, status = np.empty(self.shape, np.int8), np.empty(self.shape, np.uint8)
        probability = np.empty((len(self._classes), *self.shape), np.uint8)
        self._classify(kernel.Output(_NO_FLOATS, probability, labels, status))
        return PackedMap(labels, status, probability)

    def _classify(self, out: kernel.Output) -> None:
        self._require_all()
        block = self._block(sign=-1)
        self._sweep(self.shape[0], THREAD_PX, kernel.classify, out, self._base, block, self._rule)

    def _require_all(self) -> None:
        if self.missing:
            raise ValueError(f"Bands {self.missing} have not been pushed, so there is no map yet.")

    @property
    def _waiting(self) -> int:
        return sum(map(len, self._staged))

    def _stage(self, band: int, frame: NDArray[Any]) -> None:
        kind = 0 if np.can_cast(frame.dtype, np.uint16) else 1
        slot = self._frames[kind][:, len(self._staged[kind]), : frame.shape[1]]

        def copy(top: int, bottom: int) -> None:
            slot[top:bottom] = frame[top:bottom]

        self._sweep(len(frame), COPY_PX, copy)
        self._staged[kind].append(band)

    def _block(self, sign: int) -> kernel.Block:
        whole, other = self._staged
        weights = kernel.Sparse.of(sign * self._weights[:, whole + other])
        sizes = len(whole), len(other)
        return kernel.Block(*self._frames, sizes, weights, self._dark, self._saturation)

    def _fold(self, out: NDArray[np.float32], base: NDArray[np.float32], sign: int) -> None:
        self._sweep(len(out), THREAD_PX, kernel.fold, out, base, self._block(sign))
        self._staged = [], []

    def _sweep(
        self, rows: int, least_px: int, function: Callable[..., None], *arguments: object
    ) -> None:
        threads = max(1, min(THREADS, rows * self.shape[1] // least_px))
        first, *others = pairwise(rows * i // threads for i in range(threads + 1))
        futures = [_pool.submit(function, *arguments, *strip) for strip in others]
        function(*arguments, *first)
        for future in futures:
            future.result()


def _full_scale(brightest: float) -> float:
    """The saturation level of a camera whose white reference peaks at `brightest`."""
    levels = (2**bits - 1 for bits in (8, 10, 12, 14, 16))
    return next((level for level in levels if level >= brightest), np.inf)


def _zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Aligned to the cache's lines, so that no load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _rule(classifier: Classifier, pooling: Pooling) -> kernel.Rule:
    features = len(classifier.weights)
    first = np.insert(classifier.first, [features] * len(pooling.bands), 0, axis=1)
    layers = np.vstack([classifier.whitening, first]), classifier.second
    return kernel.Rule(
        features,
        -1 if pooling.nuclei_band is None else features + 1,
        pooling.window_px,
        float(pooling.least_pixels),
        float(classifier.densest_od),
        *(kernel.Sparse.of(layer[:, :-1], layer[:, -1]) for layer in layers),
    )
