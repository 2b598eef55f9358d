"""A scan's true colour and its map as one multiscale OME-Zarr image, filled a field at a time."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import tensorstore as ts
from numpy.typing import NDArray
from PIL import Image

from bandwise.drivers.runs.groups import METADATA, channels, group_json, image
from bandwise.drivers.runs.planes import array_spec, named, reading, writing
from bandwise.drivers.scans.plan import MOSAIC, Plan

Bytes = NDArray[np.uint8]

MAP = Path("labels", "map")
STEP = 4  # from each level to the next
CHUNK_PX = 512
SMALLEST_PX = 1024  # levels are added until the longer side is within this
PRIMARIES = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class Tile(NamedTuple):
    """A field, upright. Only its `own` pixels are written. Without `rgb`, it is white."""

    top: int
    left: int
    own: NDArray[np.bool_]
    codes: Bytes
    rgb: Bytes | None

    def reduced(self) -> Self:
        """For the next level: the mean colour of each square, and the code at its middle."""
        corner = self.top, self.left
        margins = [
            (at % STEP, -(at + n) % STEP) for at, n in zip(corner, self.own.shape, strict=True)
        ]
        middles = np.s_[STEP // 2 :: STEP, STEP // 2 :: STEP]
        own = np.pad(self.own, margins)[middles]
        codes = np.pad(self.codes, margins)[middles]
        rgb = self.rgb
        if rgb is not None:
            rgb = np.asarray(Image.fromarray(np.pad(rgb, [*margins, (0, 0)], "edge")).reduce(STEP))
        return type(self)(self.top // STEP, self.left // STEP, own, codes, rgb)


class Mosaic:
    """Each chunk is replaced whole, and a tile can be written again, so a crash spoils nothing."""

    def __init__(self, scan: Path) -> None:
        self.path = scan / MOSAIC
        with reading(self.path):
            count = len(list(self.path.glob("[0-9]*")))
            self._colour, self._map = (
                [ts.open(_sparse(group / str(level))).result() for level in range(count)]
                for group in (self.path, self.path / MAP)
            )

    @staticmethod
    def create(
        scan: Path, plan: Plan, shape: tuple[int, int], origin_um: tuple[float, float]
    ) -> None:
        """`origin_um` is the stage's x and y for the first pixel."""
        root = scan / MOSAIC
        shapes = [shape]
        while max(shapes[-1]) > SMALLEST_PX:
            shapes.append((-(-shapes[-1][0] // STEP), -(-shapes[-1][1] // STEP)))
        with writing(root):
            for level, size in enumerate(shapes):
                for group, planes, fill in ((root, 3, 255), (root / MAP, 1, 0)):
                    spec = _sparse(group / str(level)) | {"metadata": _array(planes, size, fill)}
                    ts.open(spec, create=True).result()
        mark = ", simulated" * plan.simulated
        colour, labels = (
            _pyramid(name + mark, len(shapes), plan.pixel_size_um, origin_um)
            for name in ("true colour", "map")
        )
        colour |= channels(list(PRIMARIES), 255)
        for channel, primary in zip(colour["omero"]["channels"], PRIMARIES.values(), strict=True):
            channel |= {"color": primary, "active": True}
        (root / METADATA).write_bytes(group_json(colour, plan))
        (root / MAP.parent / METADATA).write_bytes(group_json({"labels": [MAP.name]}))
        (root / MAP / METADATA).write_bytes(group_json(labels | _legend(plan)))

    def write(self, tile: Tile) -> None:
        with writing(self.path):
            writes = []
            for colour, codes in zip(self._colour, self._map, strict=True):
                if tile.own.any():
                    writes.append(_paste(codes, tile, tile.codes[None]))
                    if tile.rgb is not None:
                        writes.append(_paste(colour, tile, tile.rgb.transpose(2, 0, 1)))
                tile = tile.reduced()
            for write in writes:
                write.result()

    def codes(self, top: int, left: int, shape: tuple[int, int]) -> Bytes:
        return self._window(self._map[0][0], top, left, shape)

    def green(self, top: int, left: int, shape: tuple[int, int]) -> Bytes:
        return self._window(self._colour[0][1], top, left, shape)

    def _window(self, plane: ts.TensorStore, top: int, left: int, shape: tuple[int, int]) -> Bytes:
        with reading(self.path):
            return np.asarray(plane[top : top + shape[0], left : left + shape[1]].read().result())

    def overview(self, longest_px: int) -> tuple[Bytes, Bytes]:
        """The true colour and the map, from the finest level that is within `longest_px`."""
        level = sum(max(array.shape) > longest_px for array in self._map[:-1])
        with reading(self.path):
            rgb, codes = (levels[level].read().result() for levels in (self._colour, self._map))
        return rgb.transpose(1, 2, 0), codes[0]


def _paste(array: ts.TensorStore, tile: Tile, planes: Bytes) -> ts.WriteFutures:
    rows, columns = (np.flatnonzero(tile.own.any(axis=axis)) for axis in (1, 0))
    box = np.s_[..., rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    own = tile.own[box]
    planes = planes[box]
    top, left = tile.top + rows[0], tile.left + columns[0]
    window = array[:, top : top + own.shape[0], left : left + own.shape[1]]
    return window.write(planes if own.all() else np.where(own, planes, window.read().result()))


def _sparse(path: Path) -> dict[str, Any]:
    return {key: array_spec(path)[key] for key in ("driver", "kvstore")}


def _array(planes: int, shape: tuple[int, int], fill: int) -> dict[str, Any]:
    packing = named("blosc", cname="lz4", clevel=1, shuffle="noshuffle", typesize=1)
    return {
        "shape": [planes, *shape],
        "data_type": "uint8",
        "fill_value": fill,
        "dimension_names": ["c", "y", "x"],
        "chunk_grid": named("regular", chunk_shape=[planes, *(min(n, CHUNK_PX) for n in shape)]),
        "codecs": [{"name": "bytes"}, packing, {"name": "crc32c"}],
    }


def _pyramid(
    name: str, levels: int, pixel_um: float, origin_um: tuple[float, float]
) -> dict[str, Any]:
    ome = image(name, pixel_um)
    datasets = []
    for level in range(levels):
        size_um = pixel_um * STEP**level
        x_um, y_um = (um + (size_um - pixel_um) / 2 for um in origin_um)
        steps = [
            {"type": "scale", "scale": [1.0, size_um, size_um]},
            {"type": "translation", "translation": [0.0, y_um, x_um]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    ome["multiscales"][0]["datasets"] = datasets
    return ome


def _legend(plan: Plan) -> dict[str, Any]:
    entries = list(enumerate(plan.legend, 1))
    clear = plan.code("glass"), plan.code("unclassified")
    colours = [{"label-value": v, "rgba": [*c, 0 if v in clear else 255]} for v, (_, c) in entries]
    names = [{"label-value": value, "name": name} for value, (name, _) in entries]
    return {"image-label": {"colors": colours, "properties": names, "source": {"image": "../../"}}}
