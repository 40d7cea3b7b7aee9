"""The pieces of the report's page. Each escapes the user's text."""

import base64
import os
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

_THUMBNAIL_SIDE = 96


class _Markup(str):
    """A cell that is HTML already."""


def fold(heading: str, content: str) -> str:
    """A section that stays shut until it is asked for. ``content`` is HTML."""
    return f"<details><summary>{escape(heading)}</summary>\n{content}</details>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>\n"


def table(about: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    body = "".join(_line(row, "td") for row in rows)
    if not body:
        return paragraph("None was found.")
    return f"{paragraph(about)}<table>{_line(header, 'th')}{body}</table>"


def _line(cells: Iterable[Any], tag: str) -> str:
    texts = (cell if isinstance(cell, _Markup) else escape(str(cell)) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"


def thumbnail(path: str | os.PathLike[str]) -> str:
    from pllkit.encoders import as_jpeg

    try:
        source = f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(Path(path), _THUMBNAIL_SIDE)).decode()}"
    except ValueError:
        return f"{os.fspath(path)} cannot be read"
    return _Markup(f'<img src="{source}" alt="{escape(os.path.basename(path))}">')
