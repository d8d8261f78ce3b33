"""Pieces of a self-contained HTML page. Text is escaped unless it is `Html` already."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from jaxdet.terminal import printable

SIGNATURE = '<meta name="generator" content="jaxdet">'
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 80rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin: 2rem 0 0; }
h3 { margin: 1.2rem 0 0.3rem; font-size: 1rem; }
p { color: #555; max-width: 55rem; margin: 0.3rem 0 0.6rem; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 1.4rem 0.25rem 0; text-align: left; vertical-align: top;
  border-bottom: 1px solid #ddd; }
th { border-color: #222; white-space: nowrap; }
.chart { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); }
.chart img { width: 100%; }
"""


class Html(str):
    """Markup, which is not escaped again."""


def tag(name: str, *children: object, **attributes: object) -> Html:
    """In an attribute's name, a last underscore is dropped and others become hyphens."""
    pairs = (
        f' {k.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for k, v in attributes.items()
    )
    opening = f"<{name}{''.join(pairs)}>"
    return Html(opening if name == "img" else f"{opening}{joined(children)}</{name}>")


def joined(pieces: Iterable[object]) -> Html:
    return Html("".join(p if isinstance(p, Html) else escape(printable(str(p))) for p in pieces))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    def row(kind: str, cells: Sequence[object]) -> Html:
        return Html(tag("tr", *(tag(kind, cell) for cell in cells)) + "\n")

    body = tag("table", row("th", header), *(row("td", cells) for cells in rows))
    return tag("div", body, class_="table")


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def page(title: str, pieces: Iterable[Html], style: str = "") -> str:
    head = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        SIGNATURE,
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", title),
        f"<style>{_STYLE}{style}</style>",
        tag("h1", title),
    )
    return "\n".join([*head, *pieces, "</html>\n"])
