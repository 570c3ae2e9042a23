"""What the self-contained pages share: templates and embedded pictures."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from rfbof.core.errors import printable
from rfbof.data.images import Reader, Reading, UnreadableImage

THUMBNAIL_SIDE = 144


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail(path: str | Path, side: int = THUMBNAIL_SIDE, reading: Reading | None = None) -> str:
    """A small embedded copy, or nothing if the picture is gone."""
    try:
        pixels = Reader(path).pixels(reading or Reading(side=side), side)
    except UnreadableImage:
        return ""
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "JPEG", quality=78)
    return data_uri(out.getvalue(), "jpeg")


def file_link(path: str | Path) -> str:
    return Path(path).absolute().as_uri()


def render_page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("rfbof.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str and not value.startswith("data:") else value,
    )
    return environment.get_template(template).render(values)
