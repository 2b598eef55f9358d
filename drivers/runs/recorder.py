"""Record a field as its bands arrive."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.atomic import replacing
from bandwise.drivers.runs.calibration import Calibration
from bandwise.drivers.runs.field import CALIBRATION, LABELS, Ending, FieldInfo, FieldRecord
from bandwise.drivers.runs.groups import METADATA, PIXELS, channels, group_json, image
from bandwise.drivers.runs.maps import StoredMap, save_map
from bandwise.drivers.runs.planes import Planes


class Recorder:
    """Writes one field, which reads as "partial" from its creation until `finish`.

    Each call returns once its data is on disk, or raises OSError. `bands` are the planned bands,
    as indices into the calibration's wavelengths, in order of acquisition.
    """

    def __init__(
        self, path: str | Path, calibration: Calibration, bands: Sequence[int], info: FieldInfo
    ) -> None:
        planned = sorted(set(bands) & set(range(len(calibration.white))))
        if not planned or len(planned) != len(bands):
            raise ValueError(f"A field needs distinct bands of its calibration, not {bands}.")
        self.path = Path(path)
        self._channels = {band: channel for channel, band in enumerate(planned)}
        self._first_channel = self._channels[bands[0]]
        self._saturation = calibration.saturation
        self._taken: list[int] = []
        self._record = FieldRecord(
            info=info,
            wavelengths_nm=calibration.wavelengths_nm[planned].tolist(),
            exposures_ms=calibration.exposures_ms[planned].tolist(),
        )
        with replacing(self.path) as draft:
            calibration.copy_to(draft / CALIBRATION, planned)
            Planes.create(draft / PIXELS, (len(planned), *calibration.white.shape[1:]), np.uint16)
            (draft / METADATA).write_bytes(self._metadata(self._record))
        self._counts = Planes.open(self.path / PIXELS)

    def write_band(self, index: int, frame: NDArray[np.uint16]) -> None:
        """Store the raw counts of the calibration's band `index`. The frame may then be reused."""
        channel = self._channels.get(index)
        if channel is None or channel in self._taken:
            raise ValueError(f"Band {index} of {self.path} is not planned, or is already written.")
        self._counts[channel] = frame
        self._taken.append(channel)

    def write_map(
        self,
        *,
        classes: Sequence[str],
        labels: NDArray[np.int8],
        status: NDArray[np.uint8],
        probability: NDArray[np.uint8],
        model: dict[str, Any],
    ) -> None:
        """Store the map, as `StoredMap` describes it, whole or not at all."""
        stored = StoredMap(tuple(classes), labels, status, probability, model)
        save_map(self.path / LABELS, stored, self._record.info.pixel_size_um)

    def finish(self, status: Ending, reason: str = "") -> None:
        """Say how the field ended. A complete one may have stopped before its last planned band."""
        ending = {"status": status, "reason": reason, "taken": self._taken}
        record = FieldRecord.model_validate(dict(self._record) | ending)
        with replacing(self.path / METADATA, overwrite=True) as draft:
            draft.write_bytes(self._metadata(record))

    def _metadata(self, record: FieldRecord) -> bytes:
        labels = [  # other programs show an absent channel as zeros, so its name warns of that
            f"{nm:g} nm" + ("" if record.taken is None or i in record.taken else " (not taken)")
            for i, nm in enumerate(record.wavelengths_nm)
        ]
        ome = image(record.info.id, record.info.pixel_size_um)
        return group_json(ome | channels(labels, self._saturation, self._first_channel), record)
