"""The whole report, as one HTML page that needs no other file, and as Markdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxdet import markup
from jaxdet.markup import Html, tag
from jaxdet.studies.reports.cells import Table
from jaxdet.studies.reports.formats import escape_markdown, to_markdown
from jaxdet.studies.reports.pictures import Chart

_TITLE = "Comparison of runs"
_BANDS = "Lines are means over seeds, and bands are 95% confidence intervals for those means."


class Contents(NamedTuple):
    notes: Sequence[str]
    results: Sequence[Table]
    charts: Sequence[Chart]
    appendix: Sequence[Table]


def html_page(contents: Contents) -> str:
    def pieces() -> Iterator[Html]:
        yield from (tag("p", note) for note in contents.notes)
        yield from map(_html_table, contents.results)
        yield from (tag("h2", "Curves"), tag("p", _BANDS)) * bool(contents.charts)
        for chart in contents.charts:
            images = (
                tag("img", alt=each.description, src=markup.data_url(each.svg, "svg+xml"))
                for each in chart.pictures
            )
            yield from (tag("h3", chart.title), tag("div", *images, class_="chart"))
        yield from map(_html_table, contents.appendix)

    return markup.page(_TITLE, pieces())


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


def _html_table(table: Table) -> Html:
    header, *rows = table.as_text()
    parts = tag("h2", table.title), tag("p", table.caption), markup.table(header, rows)
    return markup.joined(parts)


def _markdown_table(table: Table) -> str:
    return f"## {table.title}\n\n{table.caption}\n\n{to_markdown(table).rstrip()}"
