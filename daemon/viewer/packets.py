"""What the page receives: the length of a JSON header, the header, and then one plane of bytes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bandwise.daemon import protocol as p
from bandwise.drivers.exports.palette import NOT_TISSUE, Legend, legend_indices, legend_of
from bandwise.models.maps import count_pixels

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
    """Each pixel is an index into the legend."""
    pixels = count_pixels(tuple(classes), labels, status)
    no_class = {reason: pixels["status"][reason] for reason in NOT_TISSUE}
    key = legend_header(legend_of(classes), pixels["classes"], no_class)
    indices = legend_indices(classes, labels[::step, ::step], status[::step, ::step])
    return packet(header | key, indices)


def legend_header(
    legend: Legend, classes: dict[str, int], no_class: dict[str, int]
) -> dict[str, Any]:
    """A legend, with the pixels of each class and of each reason for having none."""
    entries = [
        {"name": name, "colour": colour, "status": i >= len(classes)}
        for i, (name, colour) in enumerate(legend)
    ]
    return {"legend": entries, "counts": [*classes.values(), *no_class.values()]}


def event_packet(event: p.Event) -> bytes:
    header = event.model_dump(mode="json", exclude={"arrays"})
    if not event.arrays:
        return packet(header)
    pixels = event.array(event.arrays[0].name)
    step = -(-max(pixels.shape) // LIVE_PX)
    if isinstance(event, p.Map):
        if step > 1 and not event.final:
            step *= 2
        return map_packet(header, event.model.classes, event.labels, event.status, step)
    thinned = Image.fromarray(pixels).reduce(step) if step > 1 else pixels
    return packet(header, np.asarray(thinned))
