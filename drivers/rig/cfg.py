"""What a Micro-Manager .cfg says of a rig. It is read as text, so no device or module is loaded."""

import re
from dataclasses import dataclass, field
from pathlib import Path

MOST_BYTES = 16 << 20
PRESET_OF = {  # by the adapter's name for the device
    "VarispecLCTF": "varispec",
    "Kurios LCTF": "kurios",
    "VF-5": "vf-5",
    "Varia": "varia",
    "DA Monochromator": "monochromator",
    "Andor Shamrock": "shamrock",
    "AAAOTF": "aotf",
}
ROLES = {  # for those that the .cfg leaves to the core, the usual names
    "Camera": "cam",
    "Shutter": "shutter",
    "XYStage": "xy",
    "Focus": "focus|z.?(stage|drive)",
    "Nosepiece": "nosepiece|objective",
}
BAND_PASS = re.compile(r"\D*(\d{3,4}(?:\.\d+)?) ?(?:nm)?(?:[-/_ ]\d\d? ?(?:nm)?)?", re.IGNORECASE)


@dataclass
class Device:
    label: str
    library: str
    name: str
    in_python: bool
    properties: set[str] = field(default_factory=set)
    positions: dict[int, str] = field(default_factory=dict)

    @property
    def table(self) -> list[tuple[float, int]]:
        """A wheel's wavelengths, from position labels such as `550 nm` or `BP550/10`."""
        found = {state: BAND_PASS.fullmatch(text) for state, text in self.positions.items()}
        table = sorted((float(m[1]), i) for i, m in found.items() if m and 300 <= float(m[1]) < 3e3)
        return table if len(dict(table)) == len(table) else []

    @property
    def preset(self) -> str | None:
        wheel = self.positions and "Wavelength" not in self.properties
        return PRESET_OF.get(self.name, "wheel" if wheel else None)


@dataclass
class Cfg:
    path: Path
    devices: dict[str, Device]
    core: dict[str, str]

    def role(self, role: str) -> str | None:
        """The label of the device in one of `ROLES`, if it can be told."""
        usual = re.compile(ROLES[role], re.IGNORECASE)
        named = [d.label for d in self.devices.values() if usual.search(f"{d.label}\n{d.name}")]
        if role == "Nosepiece":
            named = [label for label in named if self.devices[label].positions]
        return self.core.get(role) or (named[0] if len(named) == 1 else None)

    def filter(self, label: str | None = None) -> Device:
        """The device so labelled, or else the one that looks most like a tunable filter."""
        devices = self.devices.values()
        listed = ", ".join(self.devices)
        if label is not None:
            if label not in self.devices:
                raise ValueError(f"{self.path} has no device {label!r}. It has: {listed}.")
            return self.devices[label]
        found = (
            [d for d in devices if d.name in PRESET_OF or (d.in_python and d.name == "Filter")]
            or [d for d in devices if "Wavelength" in d.properties]
            or [d for d in devices if len(d.table) > 1]
        )
        if len(found) != 1:
            listed = ", ".join(device.label for device in found) or listed
            raise ValueError(
                f"{self.path} has {'more than one' if found else 'no known'} tunable filter. "
                f"Pass --filter with one of: {listed}."
            )
        return found[0]


def read_cfg(path: Path) -> Cfg:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is too large to be a Micro-Manager .cfg.")
    devices: dict[str, Device] = {}
    core: dict[str, str] = {}
    for line in path.read_text(encoding="utf-8-sig", errors="replace").split("\n"):
        fields = line.strip().removeprefix("#py ").split(",")
        if fields[:3] == ["ConfigGroup", "System", "Startup"]:
            fields = ["Property", *fields[3:]]
        match fields:
            case ["Device" | "pyDevice" as kind, label, library, name]:
                devices[label] = Device(label, library, name, kind == "pyDevice")
            case ["Property", "Core", role, label]:
                core[role] = label
            case ["Property", label, name, *_] | ["ConfigGroup", _, _, label, name, *_]:
                if label in devices:
                    devices[label].properties.add(name)
            case ["Label", label, state, text] if label in devices and state.isdecimal():
                devices[label].positions[int(state)] = text.strip()
    if not devices:
        raise ValueError(
            f"{path} lists no device. Give the .cfg that Micro-Manager's Hardware Configuration "
            "Wizard saved, as UTF-8 text."
        )
    return Cfg(path, devices, core)
