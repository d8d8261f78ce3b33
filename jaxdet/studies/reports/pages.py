"""The whole report, as one HTML page that needs no other file, and as Markdown."""

import base64
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from jaxdet.studies.reports.cells import Table
from jaxdet.studies.reports.formats import escape_markdown, to_markdown
from jaxdet.studies.reports.pictures import Chart
from jaxdet.terminal import printable

_TITLE = "Comparison of runs"
_BANDS = "Lines are means over seeds, and bands are 95% confidence intervals for those means."
_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_TITLE}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 80rem; margin: 2rem auto; padding: 0 1rem; }}
h2 {{ margin: 2rem 0 0; }}
h3 {{ margin: 1.2rem 0 0.3rem; font-size: 1rem; }}
p {{ color: #555; max-width: 55rem; margin: 0.3rem 0 0.6rem; }}
.table {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 0.25rem 1.4rem 0.25rem 0; text-align: left; vertical-align: top;
  border-bottom: 1px solid #ddd; }}
th {{ border-color: #222; white-space: nowrap; }}
.chart {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); }}
.chart img {{ width: 100%; }}
</style>
<h1>{_TITLE}</h1>"""


class Contents(NamedTuple):
    notes: Sequence[str]
    results: Sequence[Table]
    charts: Sequence[Chart]
    appendix: Sequence[Table]


def html_page(contents: Contents) -> str:
    def pieces() -> Iterator[str]:
        yield _HEAD
        yield from (f"<p>{_text(note)}</p>" for note in contents.notes)
        yield from map(_html_table, contents.results)
        yield f"<h2>Curves</h2><p>{_BANDS}</p>" * bool(contents.charts)
        for chart in contents.charts:
            yield f'<h3>{_text(chart.title)}</h3><div class="chart">'
            for picture in chart.pictures:
                source = f"data:image/svg+xml;base64,{base64.b64encode(picture.svg).decode()}"
                yield f'<img alt="{picture.description}" src="{source}">'
            yield "</div>"
        yield from map(_html_table, contents.appendix)
        yield "</html>\n"

    return "\n".join(pieces())


def markdown_page(contents: Contents) -> str:
    def pieces() -> Iterator[str]:
        yield f"# {_TITLE}"
        yield from map(escape_markdown, contents.notes)
        yield from map(_markdown_table, contents.results)
        yield f"## Curves\n\n{_BANDS}" * bool(contents.charts)
        for chart in contents.charts:
            yield f"### {escape_markdown(chart.title)}"
            yield " ".join(f"![{each.description}]({each.name}.svg)" for each in chart.pictures)
        yield from map(_markdown_table, contents.appendix)

    return "\n\n".join(filter(None, pieces())) + "\n"


def _html_table(table: Table) -> str:
    def row(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(text)}</{tag}>' for text in texts)}</tr>\n"

    header, *rows = table.as_text()
    body = row("th", header) + "".join(row("td", texts) for texts in rows)
    heading = f"<h2>{table.title}</h2><p>{table.caption}</p>"
    return f'{heading}<div class="table"><table>\n{body}</table></div>'


def _markdown_table(table: Table) -> str:
    return f"## {table.title}\n\n{table.caption}\n\n{to_markdown(table).rstrip()}"


def _text(text: str) -> str:
    return escape(printable(text))
