"""Self-contained HTML pages: one template engine, one style, pictures inline."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import jinja2
from numpy.typing import NDArray

from pleura import __version__, wording
from pleura.storage import write_text


def write_page(path: Path, template: str, **context: Any) -> None:
    write_text(
        path, _templates().get_template(template).render(version=__version__, words=wording, **context)
    )


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def jpeg(pixels: NDArray[Any]) -> bytes:
    """Grey or BGR pixels of uint8."""
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def jpeg_uri(pixels: NDArray[Any]) -> str:
    return data_uri(jpeg(pixels), "image/jpeg")


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("pleura.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
