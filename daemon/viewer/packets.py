"""What the page receives: the length of a JSON header, the header, and then one plane of bytes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bandwise.daemon import protocol as p
from bandwise.drivers.exports.palette import NOT_TISSUE, class_colours
from bandwise.models.maps import STATUS_NAMES, count_pixels

LIVE_PX = 1024  # about what a screen shows; the page fetches the rest when the user zooms in


def packet(header: dict[str, Any], pixels: NDArray[np.uint8] | None = None) -> bytes:
    text = json.dumps(header | ({} if pixels is None else {"size": pixels.shape})).encode()
    body = b"" if pixels is None else np.ascontiguousarray(pixels).data
    return b"".join([len(text).to_bytes(4, "little"), text, body])


def map_packet(
    header: dict[str, Any],
    classes: Sequence[str],
    labels: NDArray[Any],
    status: NDArray[Any],
    step: int = 1,
) -> bytes:
    """Each pixel is an index into the legend: the classes, and then the reasons for having none."""
    legend = [
        *({"name": n, "colour": c} for n, c in zip(classes, class_colours(classes), strict=True)),
        *({"name": n, "colour": NOT_TISSUE[n], "status": True} for n in STATUS_NAMES[1:]),
    ]
    pixels = count_pixels(tuple(classes), labels, status)
    counts = [*pixels["classes"].values(), *(pixels["status"][name] for name in STATUS_NAMES[1:])]
    labels, status = labels[::step, ::step], status[::step, ::step]
    # Off tissue the label is -1, which cancels the 1 that the statuses there start from.
    codes = labels.view(np.uint8) + status + (labels < 0) * np.uint8(len(classes))
    return packet(header | {"legend": legend, "counts": counts}, codes)


def event_packet(event: p.Event) -> bytes:
    header = event.model_dump(mode="json", exclude={"arrays"})
    if not event.arrays:
        return packet(header)
    pixels = event.array(event.arrays[0].name)
    step = -(-max(pixels.shape) // LIVE_PX)
    if isinstance(event, p.Map):
        step *= 1 if event.final or step == 1 else 2
        return map_packet(header, event.model.classes, event.labels, event.status, step)
    thinned = Image.fromarray(pixels).reduce(step) if step > 1 else pixels
    return packet(header, np.asarray(thinned))
