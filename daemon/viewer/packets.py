"""What the page receives: the length of a JSON header, the header, and then one plane of bytes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.daemon import protocol as p
from bandwise.drivers.exports.palette import NOT_TISSUE, class_colours
from bandwise.models.maps import STATUS_NAMES


def packet(header: dict[str, Any], pixels: NDArray[np.uint8] | None = None) -> bytes:
    text = json.dumps(header | ({} if pixels is None else {"size": pixels.shape})).encode()
    body = b"" if pixels is None else np.ascontiguousarray(pixels).data
    return b"".join([len(text).to_bytes(4, "little"), text, body])


def map_packet(
    header: dict[str, Any], classes: Sequence[str], labels: NDArray[Any], status: NDArray[Any]
) -> bytes:
    """Each pixel is an index into the legend: the classes, and then the reasons for having none."""
    legend = [
        *({"name": n, "colour": c} for n, c in zip(classes, class_colours(classes), strict=True)),
        *({"name": n, "colour": NOT_TISSUE[n], "status": True} for n in STATUS_NAMES[1:]),
    ]
    # Off tissue the label is -1, which cancels the 1 that the statuses there start from.
    codes = labels.view(np.uint8) + status + (labels < 0) * np.uint8(len(classes))
    return packet(header | {"legend": legend}, codes)


def event_packet(event: p.Event) -> bytes:
    header = event.model_dump(mode="json", exclude={"arrays"})
    if isinstance(event, p.Map):
        return map_packet(header, event.model.classes, event.labels, event.status)
    return packet(header, event.array(event.arrays[0].name) if event.arrays else None)
