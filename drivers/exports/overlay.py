"""A map over its field's true colour, with a legend and a scale bar."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from bandwise.drivers.exports.palette import Legend, legend_indices, legend_of

OPACITY = 0.4
NOT_TISSUE_ALPHAS = [0, 255, 200]  # glass, invalid, unfamiliar
LEAST_WIDTH_PX = 480


def write_overlay(
    path: Path,
    rgb: NDArray[np.uint8],
    classes: Sequence[str],
    planes: tuple[NDArray[np.int8], NDArray[np.uint8]] | None,
    pixel_size_um: float | None,
    notes: Sequence[str],
) -> None:
    """`planes` are the map's labels and status. Without them, the field is drawn alone."""
    picture = Image.fromarray(rgb)
    legend = legend_of(classes) if planes else []
    if planes:
        alphas = [round(255 * OPACITY)] * len(classes) + NOT_TISSUE_ALPHAS
        rgba = [(*colour, alpha) for (_, colour), alpha in zip(legend, alphas, strict=True)]
        tint = Image.fromarray(legend_indices(classes, *planes))
        tint.putpalette(np.ravel(rgba).tolist(), "RGBA")
        tint = tint.convert("RGBA")
        picture.paste(tint, mask=tint)
    caption = _caption(max(picture.width, LEAST_WIDTH_PX), legend, pixel_size_um, notes)
    page = Image.new("RGB", (caption.width, picture.height + caption.height), "white")
    page.paste(picture)
    page.paste(caption, (0, picture.height))
    _save(page, path, " ".join(notes))


def write_picture(path: Path, rgb: NDArray[np.uint8], description: str, simulated: bool) -> None:
    """The field alone, with no margin, so that what is drawn on it fits the cube."""
    picture = Image.fromarray(rgb)
    if simulated:
        em = _em(picture.width)
        font = ImageFont.load_default(em)
        draw = ImageDraw.Draw(picture)
        draw.text((em / 2, em / 2), "Simulated", "black", font, stroke_width=2, stroke_fill="white")
    _save(picture, path, description)


def _save(image: Image.Image, path: Path, description: str) -> None:
    info = PngInfo()
    info.add_text("Description", description)
    image.save(path, "PNG", compress_level=1, pnginfo=info)


def _em(width: int) -> int:
    return max(13, width // 60)


def _caption(
    width: int, legend: Legend, pixel_size_um: float | None, notes: Sequence[str]
) -> Image.Image:
    em = _em(width)
    font = ImageFont.load_default(em)
    lines = [line for note in notes for line in textwrap.wrap(note, int(1.8 * (width / em - 2)))]
    image = Image.new("RGB", (width, 2 * em * (len(legend) + len(lines) + 2)), "white")
    draw = ImageDraw.Draw(image)
    draw.line((0, 0, width, 0), "grey")
    x = float(em)
    y = float(em)
    right = float(width - em)
    if pixel_size_um:
        lengths_um = (m * 10.0**e for e in range(-2, 7) for m in (1, 2, 5))
        bar_um = max((um for um in lengths_um if um / pixel_size_um <= width / 5), default=0)
        left = right - bar_um / pixel_size_um
        draw.rectangle((left, y + 0.4 * em, right - 1, y + 0.7 * em), "black")
        draw.text((left - em / 2, y), f"{bar_um:g} um", "black", font, "ra")
        right = left - 5 * em
    for name, colour in legend:
        length = 1.4 * em + draw.textlength(name, font)
        if x > em and x + length > right:
            x, y = em, y + 1.6 * em
        draw.rectangle((x, y, x + em, y + em), colour, "grey")
        draw.text((x + 1.4 * em, y), name, "black", font)
        x += length + em
    for line in lines:
        y += 1.5 * em
        draw.text((em, y), line, "#444", font)
    return image.crop((0, 0, width, round(y + 2 * em)))
