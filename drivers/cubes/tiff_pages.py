"""Strips of the planes in a TIFF, read without touching the rest of the file."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage, TiffPageSeries

from bandwise.drivers.cubes.decoding import check_decodable, decoding
from bandwise.drivers.cubes.stack import WINDOW_BYTES, Stack

Block = tuple[int, int, NDArray[Any]]  # top, left, and pixels as (rows, columns, samples)


def read_planes(path: Path, series: TiffPageSeries) -> Stack:
    """Every sample of every page, in the order of the file. They can be read after it is closed."""
    with decoding(path):
        pages = _pages(series)
        ends = {p.file: max(map(sum, zip(p.offsets, p.sizes, strict=True))) for p in pages}
        sizes = {file: file.stat().st_size for file in ends}
    for file, end_bytes in ends.items():
        if sizes[file] < end_bytes:
            raise ValueError(
                f"{file} has {sizes[file]:,} bytes, but its tags describe {end_bytes:,}. "
                "Copy the file again."
            )
    first = series.keyframe
    separate, _, height, columns, interleaved = first.shaped
    if not _is_raw(first):
        check_decodable(path, *_block_shape(first))
    dtype = series.dtype.newbyteorder("=")

    def read(planes: Sequence[int], rows: range) -> NDArray[Any]:
        out = np.empty((len(planes), len(rows), columns), dtype)
        layers = defaultdict(list)  # interleaved samples share their blocks, and one decoding
        for target, plane in zip(out, planes, strict=True):
            layers[plane // interleaved].append((target, plane % interleaved))
        for layer, targets in layers.items():
            page = pages[layer // separate]
            with decoding(page.file), page.file.open("rb") as file:
                for top, left, block in page.blocks(file, layer % separate, rows):
                    block = block[max(rows.start - top, 0) : rows.stop - top, : columns - left]
                    top = max(top - rows.start, 0)
                    for target, sample in targets:
                        target[top:, left:][: len(block), : block.shape[1]] = block[..., sample]
        return out

    return Stack(path=path, shape=(len(pages) * separate * interleaved, height, columns), read=read)


class _Page(NamedTuple):
    """Where the blocks (strips or tiles) of a page lie; `layout` says how they are encoded."""

    file: Path
    offsets: Sequence[int]
    sizes: Sequence[int]
    layout: TiffPage

    def blocks(self, file: BinaryIO, layer: int, rows: range) -> Iterator[Block]:
        """The blocks that cover `rows` in one of the page's separately stored samples."""
        height, width = _block_shape(self.layout)
        down = math.ceil(self.layout.imagelength / height)
        across = math.ceil(self.layout.imagewidth / width)
        for row in range(rows.start // height, math.ceil(rows.stop / height)):
            top = row * height
            for column in range(across):
                index = (layer * down + row) * across + column
                if not self.sizes[index]:
                    raise ValueError("a block was never written")
                if _is_raw(self.layout):
                    wanted = range(max(rows.start, top), min(rows.stop, top + height))
                    yield from self._raw_rows(file, self.offsets[index], top, wanted)
                    continue
                file.seek(self.offsets[index])
                data = file.read(self.sizes[index])
                tables = self.layout.jpegtables
                block = self.layout.decode(data, index, jpegtables=tables)[0]
                yield top, column * width, np.asarray(block)[0]

    def _raw_rows(self, file: BinaryIO, offset: int, top: int, rows: range) -> Iterator[Block]:
        """Part of an uncompressed strip, which is often a whole page."""
        dtype = np.dtype(self.layout.dtype).newbyteorder(self.layout.parent.byteorder)
        row_shape = self.layout.shaped[3:]
        row_bytes = math.prod(row_shape) * dtype.itemsize
        step = max(1, WINDOW_BYTES // row_bytes)
        for start in rows[::step]:
            count = min(step, rows.stop - start)
            file.seek(offset + (start - top) * row_bytes)
            yield start, 0, np.ndarray((count, *row_shape), dtype, file.read(count * row_bytes))


def _pages(series: TiffPageSeries) -> list[_Page]:
    first = series.keyframe
    if first.imagedepth > 1 or first.dtype is None or first.dtype.kind not in "buif":
        raise ValueError("its pages are not planes of real numbers")
    count = series.size // first.size
    if series.dataoffset is not None:  # past 4 GB, ImageJ lists only the first page
        file = Path(first.parent.filehandle.path)
        shifts = range(0, min(count * first.nbytes, 2 * file.stat().st_size), first.nbytes)
        offsets = np.array(first.dataoffsets)
        return [_Page(file, (offsets + s).tolist(), first.databytecounts, first) for s in shifts]
    pages = [
        _Page(Path(page.parent.filehandle.path), page.dataoffsets, page.databytecounts, layout)
        for page in series
        if page is not None and (layout := page.keyframe)
    ]
    if len(pages) != count:
        raise ValueError(f"{len(pages)} of its {count} planes are there")
    for page in pages:
        _ = page.layout.decode  # built on first use, which needs the open file
    return pages


def _is_raw(page: TiffPage) -> bool:
    plain = (page.compression, page.predictor, page.fillorder) == (1, 1, 1)
    return plain and not page.is_tiled and page.bitspersample == 8 * np.dtype(page.dtype).itemsize


def _block_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip, page.imagewidth
