"""White and dark references that lie beside a cube, under the names that vendors give them."""

import re
from pathlib import Path
from typing import Literal

_EXTENSIONS = re.compile(r"(\.(hdr|img|dat|raw|bin|bsq|bil|bip|ome|tiff?|zarr))+$")
_CUBES = (".hdr", ".tif", ".tiff")
_REFERENCE = re.compile(r"(white|dark)(ref|reference)?")


def find_reference(cube: Path, kind: Literal["white", "dark"]) -> Path | None:
    """One named for the cube (Specim's `WHITEREF_a`), or else the folder's (`whiteReference`)."""
    cube = cube.absolute()
    own = _key(cube.stem if cube.is_file() and not _EXTENSIONS.search(cube.name) else cube.name)
    if _REFERENCE.fullmatch(own):
        return None
    near = [path for path in cube.parent.iterdir() if kind in path.name.lower()]
    near = sorted(path for path in near if path.suffix.lower() in _CUBES or path.is_dir())
    shared = {kind, f"{kind}ref", f"{kind}reference"}
    for names in ({name + own for name in shared} | {own + name for name in shared}, shared):
        found = [path for path in near if _key(path.name) in names and path.name[0] != "."]
        if len(found) > 1:
            raise ValueError(
                f"The {kind} reference of {cube} could be {' or '.join(p.name for p in found)}. "
                f"Pass --{kind} (manifest column `{kind}`)."
            )
        if found:
            return found[0]
    return None


def _key(name: str) -> str:
    """Without extensions, case, or separators but those between digits: `1_12` is not `11_2`."""
    return re.sub(r"(?<!\d)[\s_.-]|[\s_.-](?!\d)", "", _EXTENSIONS.sub("", name.lower()))
