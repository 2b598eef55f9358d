"""`bandwise convert`: a cube as another kind of file, in another quantity or on another grid."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bandwise.daemon.jobs.pictures import picture, picture_step
from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.exports.overlay import write_picture
from bandwise.drivers.exports.rasters import Heading, create_envi, create_ome_tiff, describe
from bandwise.drivers.exports.targets import refuse_inputs, replacing_together
from bandwise.models.cubes import require_complete, strips
from bandwise.models.resampling import Resampler
from bandwise.models.stains import stain_bands, unmix_with_residual

Content = Literal["transmittance", "optical-density", "stains"]
Planes = NDArray[np.float32]


def convert_cube(
    source: Path,
    out: Path,
    content: Content | None = None,
    to_nm: Sequence[float] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """`out`'s suffix decides the format. `options` are those of `open_cube`."""
    files = _files(out)
    cube = open_cube(source, **options)
    require_complete(cube)
    refuse_inputs(files, filter(None, [source, options.get("white"), options.get("dark")]))
    with replacing_together(files, overwrite) as drafts:
        if out.suffix.lower() != ".png":
            facts = _write_planes(drafts, cube, content or "transmittance", to_nm)
        elif content or to_nm:
            raise ValueError("A PNG holds true colour. Leave out --as and --to-wavelengths.")
        else:
            facts = _write_colour(drafts[0], cube)
    return facts | {"files": [str(file) for file in files], "simulated": cube.simulated}


def _files(out: Path) -> list[Path]:
    match out.suffix.lower():
        case ".tif" | ".tiff" | ".png":
            return [out]
        case ".hdr":
            return [out, out.with_name(out.stem.removesuffix(".img") + ".img")]
        case ".img" | ".dat" | ".raw" | ".bsq":
            header = out.with_name(f"{out.name}.hdr")  # readers prefer it, if it is there
            return [header if header.exists() else out.with_suffix(".hdr"), out]
    raise ValueError(
        f"{out} names no format that can be written. End it in .ome.tif, .hdr (ENVI) or .png."
    )


def _write_colour(path: Path, cube: Cube) -> dict[str, Any]:
    rgb = picture(cube)
    step = picture_step(cube)
    write_picture(path, rgb, describe("true colour", cube.simulated), cube.simulated)
    warning = f"The picture is 1/{step} of the cube's width and height." if step > 1 else None
    return {"content": "true-colour", "shape": rgb.shape[:2], "warning": warning}


def _write_planes(
    paths: list[Path], cube: Cube, content: Content, to_nm: Sequence[float] | None
) -> dict[str, Any]:
    if content != "stains":
        heading, bands, compute = _spectra(cube, content, to_nm)
    elif to_nm:
        raise ValueError("Stains are unmixed from the cube's own bands. Omit --to-wavelengths.")
    else:
        heading, bands, compute = _stains(cube)
    if len(paths) == 2:
        raster = create_envi(paths[0], paths[1], heading)
    else:
        raster = create_ome_tiff(paths[0], heading, np.float32)
    rows, columns = heading.shape
    for strip in strips(rows, max(len(bands), len(heading.channels)) * columns):
        raster.write(strip.rows, compute(cube.transmittance(bands, strip.rows)))
    shape = len(heading.channels), rows, columns
    return {"content": content, "shape": shape, "wavelengths_nm": heading.wavelengths_nm}


def _spectra(
    cube: Cube, content: Content, to_nm: Sequence[float] | None
) -> tuple[Heading, list[int], Callable[[Planes], Planes]]:
    """The heading, the bands to read, and what to make of their transmittance."""
    if cube.rgb and to_nm:
        raise ValueError(f"{cube.path} is a photograph. Resampling needs a cube of narrow bands.")
    resample = Resampler(cube.wavelengths_nm, to_nm or [*cube.wavelengths_nm], str(cube.path))
    notes = ["From a photograph."] if cube.rgb else []
    if to_nm:
        notes.append(f"Resampled from {cube.shape[0]} bands.")
    heading = Heading(
        channels=[f"{nm:g} nm" for nm in resample.wavelengths_nm],
        shape=cube.shape[1:],
        description=describe(content, cube.simulated, *notes),
        pixel_size_um=cube.pixel_size_um,
        wavelengths_nm=resample.wavelengths_nm,
    )
    if content == "transmittance":
        return heading, resample.bands, resample
    return heading, resample.bands, lambda planes: _density(resample(planes))


def _stains(cube: Cube) -> tuple[Heading, list[int], Callable[[Planes], Planes]]:
    if cube.rgb:
        raise ValueError(f"{cube.path} is a photograph. Unmixing needs a cube of narrow bands.")
    bands = stain_bands(cube.wavelengths_nm, str(cube.path))
    units = "Each stain's OD at its peak, and the root mean square of the OD left over."
    heading = Heading(
        channels=["hematoxylin", "eosin", "residual"],
        shape=cube.shape[1:],
        description=describe("stains", cube.simulated, units),
        pixel_size_um=cube.pixel_size_um,
    )
    grid_nm = cube.wavelengths_nm[bands]
    return heading, bands, lambda planes: unmix_with_residual(_density(planes), grid_nm)


def _density(transmittance: Planes) -> Planes:
    """In place. Where no light came through, the density is unknown."""
    transmittance[transmittance <= 0] = np.nan
    np.log10(transmittance, out=transmittance)
    return np.negative(transmittance, out=transmittance)
