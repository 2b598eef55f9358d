"""The text of an ENVI header, and the wavelengths in it."""

import re
from pathlib import Path

from bandwise.drivers.cubes.metadata import CAMERA_RANGE_NM, NANOMETRES, nanometres_in

MAX_HEADER_BYTES = 2_000_000  # thousands of bands take under a tenth of this

_NUMBER = r"(?<![\d.])(\d+(?:\.\d+)?)"
_BAND_NAMES = [  # "Band 3 (450 nm)", "450.2 (451.0)", "Resize (Band 3) (450.2)"
    re.compile(_NUMBER + r"\s*(nm|[u\u03bc]m|nanomet\w+|micro\w+|cm\^?-1|1/cm|wavenumbers?)\b"),
    re.compile(rf"^{_NUMBER}()(?:\s*\([\d.]+\))?$"),
    re.compile(rf"\({_NUMBER}()\)$"),
]


class Header(dict[str, str]):
    """Values without their braces, by keys in lower case with single spaces."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise self.error(f"is over {MAX_HEADER_BYTES:,} bytes, too long for an ENVI header.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if not text.lstrip().upper().startswith("ENVI"):
            raise self.error("is not an ENVI header, which is UTF-8 text that starts with ENVI.")
        lines = (line for line in text.split("\n") if not line.lstrip().startswith(";"))
        key = ""
        for line in lines:
            if "=" in line:
                name, line = line.split("=", 1)
                key = " ".join(name.replace("_", " ").lower().split())
            elif not line.lstrip().startswith("{"):  # else the list of the key above
                continue
            parts = [line.strip()]
            if parts[0].startswith("{"):
                depth = line.count("{") - line.count("}")
                while depth > 0:
                    if (part := next(lines, None)) is None:
                        raise self.error(f"never closes the list of `{key}`. Add the missing }}.")
                    depth += part.count("{") - part.count("}")
                    parts.append(part)
                value = "\n".join(parts)[1:].rpartition("}")[0].strip()
            else:
                value = parts[0].partition(";")[0].strip()
            if value and self.setdefault(key, value) != value:
                self[key] += "\n" + value  # then no longer a valid number or word, if it is used

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.path} {problem}")

    def entries(self, key: str) -> list[str]:
        """The entries of a list, without the blanks that stray commas leave."""
        return [entry.strip() for entry in self.get(key, "").split(",") if entry.strip()]

    def numbers(self, key: str) -> list[float]:
        words = re.sub(r";.*", "", self.get(key, "")).replace(",", " ").split()
        return [self.parse(key, word) for word in words]

    def number(self, key: str) -> float | None:
        return self.parse(key, self[key]) if key in self else None

    def integer(self, key: str, *, minimum: int, default: int | None = None) -> int:
        value = self.number(key) if key in self else default
        if value is None:
            raise self.error(f"has no `{key}`. Add that line.")
        if not float(value).is_integer() or value < minimum:
            raise self.error(f"has `{key} = {self[key]}`. Give a whole number from {minimum}.")
        return int(value)

    def parse(self, key: str, word: str) -> float:
        try:
            return float(word)
        except ValueError:
            raise self.error(f"has {word[:40]!r} in `{key}`, where one number belongs.") from None

    def wavelengths_nm(self) -> list[float] | None:
        """From `wavelength` or else from `band names`; None if neither has them."""
        unit = self.get("wavelength units", "unknown")
        if not (numbers := self.numbers("wavelength") or self.numbers("wavelengths")):
            numbers, named_unit = _from_band_names(self.entries("band names"))
            unit = named_unit or unit
            if numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
                return None  # the names only count the bands
        factor = self._evident_unit(numbers) if unit.lower() == "unknown" else nanometres_in(unit)
        if factor is None:
            raise self.error(
                f"gives its bands in {unit!r}, which is not a unit of wavelength. Correct "
                "`wavelength units`, or pass --wavelengths in nm."
            )
        return [round(number * factor, 6) for number in numbers]

    def _evident_unit(self, numbers: list[float]) -> float:
        shortest_nm, longest_nm = CAMERA_RANGE_NM
        for factor in (NANOMETRES["nm"], NANOMETRES["um"]):
            if all(shortest_nm <= number * factor <= longest_nm for number in numbers):
                return factor
        raise self.error(
            f"has bands from {min(numbers):g} to {max(numbers):g} with no unit, which could be "
            "wavenumbers. Add `wavelength units = nm` (or um), or pass --wavelengths in nm."
        )


def _from_band_names(names: list[str]) -> tuple[list[float], str]:
    """Numbers and their unit (which may be blank), if all names give them in the same way."""
    for pattern in _BAND_NAMES:
        found = [match for name in names if (match := pattern.search(name.casefold()))]
        if len(found) == len(names) and len({match[2] for match in found}) == 1:
            return [float(match[1]) for match in found], found[0][2]
    return [], ""
