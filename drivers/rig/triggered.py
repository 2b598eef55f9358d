"""Bands taken in bursts, with the camera's trigger output stepping the filter.

No device reports a lost or an extra trigger, so the frames themselves must show their order.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bandwise.drivers.rig.blocks import Frame, blocks, same_frame
from bandwise.drivers.rig.errors import RigError

if TYPE_CHECKING:
    from bandwise.drivers.rig.rig import Band, Rig

BUFFER_MB = 128
LONGEST_BATCH_MS = 2000  # of exposure; a cancellation waits for the batch


def prepare(rig: "Rig") -> None:
    if rig.filter.longest_sequence < 2:
        device, name = rig.filter.address
        raise ValueError(f"{device} cannot run a sequence of {name}. Set triggered = false.")
    rig.core.setCircularBufferMemoryFootprint(2 * BUFFER_MB)  # so that a batch never wraps


def triggered_bands(rig: "Rig", plan: Sequence["Band"], urgent: int) -> Iterator[Frame]:
    """A batch ends after the `urgent` bands, and gives no frame until all of it is verified."""
    exposure_ms = plan[0].exposure_ms
    if any(band.exposure_ms != exposure_ms for band in plan):
        raise ValueError("A triggered rig needs one exposure for all bands. Calibrate again.")
    held = (BUFFER_MB << 20) // (2 * rig.shape[0] * rig.shape[1])
    most = max(1, min(rig.filter.longest_sequence, held, int(LONGEST_BATCH_MS / exposure_ms)))
    for part in (plan[:urgent], plan[urgent:]):
        for start in range(0, len(part), most):
            batch_nm = [band.wavelength_nm for band in part[start : start + most]]
            if len(batch_nm) == 1:
                yield rig.snap_at(batch_nm[0], exposure_ms)
                continue
            with rig.filter.stepping(batch_nm):
                frames = _burst(rig, len(batch_nm), exposure_ms)
            _verify(rig, batch_nm, exposure_ms, frames)
            yield from frames


def _burst(rig: "Rig", count: int, exposure_ms: float) -> list[Frame]:
    core = rig.core
    frames = []
    rig.set_exposure(exposure_ms)
    try:
        with rig.calls.to("The camera", "start a sequence"):
            core.startSequenceAcquisition(count, 0, True)
        for number in range(count):
            with rig.calls.to("The camera", "deliver a sequence", exposure_ms / 1000):
                rig.calls.until(
                    lambda: core.getRemainingImageCount() or not core.isSequenceRunning(),
                    "no frame had come",
                    exposure_ms / 1000,
                )
                if not core.getRemainingImageCount():
                    raise RuntimeError(f"it stopped after {number} of {count} frames")
                frame, tags = core.popNextImageAndMD()
                if int(tags["ImageNumber"]) != number:
                    raise RuntimeError(f"frame {tags['ImageNumber']} came in place of {number}")
                frames.append(np.array(frame, np.uint16))
    finally:
        with rig.calls.to("The camera", "end a sequence"):
            core.stopSequenceAcquisition()
    return frames


def _verify(rig: "Rig", batch_nm: list[float], exposure_ms: float, frames: list[Frame]) -> None:
    """Take some bands again, tuned by software, and require the same pictures.

    A lost or an extra trigger shifts the last frame. One of each leaves two neighbours alike.
    Bands can be alike by nature too, so likeness only adds to those that are taken again.
    """
    seen = [blocks(frame) for frame in frames]
    last = len(frames) - 1
    doubtful = {last}
    for i, j in pairwise(range(len(seen))):
        if same_frame(seen[i], seen[j]):
            doubtful |= {i, j}
    if same_frame(seen[0], seen[last]):  # after an extra trigger, a sequence starts over
        doubtful.add(last - 1)
    for i in sorted(doubtful, reverse=True):
        if not same_frame(seen[i], blocks(rig.snap_at(batch_nm[i], exposure_ms))):
            raise RigError(
                f"The triggered frame at {batch_nm[i]:g} nm differs from one tuned by software: "
                "a trigger was lost or added, or the light is unsteady. Check the trigger cable, "
                "and that the filter settles between frames."
            )
