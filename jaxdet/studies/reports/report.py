"""Comparing runs, and writing the report's folder."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import filelock

from jaxdet.config import require
from jaxdet.errors import UserError, some_of
from jaxdet.studies.comparing.comparison import Comparison
from jaxdet.studies.records import Status
from jaxdet.studies.reports import formats, pages, tables
from jaxdet.studies.reports.cells import Table

PAGE = "report.html"
_LISTING = ".report"  # names the files that the last report wrote, which the next may replace

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Report:
    """`results` are the headline tables that have any row, by name."""

    comparison: Comparison
    results: dict[str, Table]
    notes: list[str]

    @classmethod
    def of(cls, comparison: Comparison) -> Report:
        made = (make(comparison) for make in (tables.summary, tables.details, tables.convergence))
        left_out = [
            f"{len(paths)} {status}, and not counted: {some_of(paths)}."
            for status in Status
            if status is not Status.FINISHED
            and (paths := [run.path for run in comparison.runs if run.status is status])
        ]
        return cls(comparison, {t.name: t for t in made if t.rows}, left_out + comparison.notes)

    def write(self, out: Folder) -> None:
        from jaxdet.studies.reports.figures import draw  # matplotlib is slow to import

        results = list(self.results.values())
        appendix = [
            t for t in (tables.settings(self.comparison), tables.runs(self.comparison)) if t.rows
        ]
        charts, left_out = draw(self.comparison)
        contents = pages.Contents(self.notes + left_out, results, charts, appendix)
        texts = {PAGE: pages.html_page(contents), "report.md": pages.markdown_page(contents)}
        for table in (*results, *appendix, tables.curves(self.comparison)):
            texts[f"{table.name}.csv"] = formats.to_csv(table)
        texts |= {f"{table.name}.tex": formats.to_latex(table) for table in results}
        files = {name: text.encode() for name, text in texts.items()}
        for picture in (picture for chart in charts for picture in chart.pictures):
            files |= {f"{picture.name}.png": picture.png, f"{picture.name}.svg": picture.svg}
        try:
            _replace_report(Path(out).expanduser(), files)
        except OSError as error:
            raise UserError(f"{out}: {error.strerror}. Choose another --out.") from None


def compare(
    folders: Folder | Iterable[Folder],
    out: Folder | None = None,
    *,
    baseline: str | None = None,
    reach: Iterable[float] = (),
) -> Report:
    """Compares all runs at or under the folders, and writes the report into `out`, if given.

    `baseline` is a group's label or a run folder, and defaults to the first. `reach` holds APs, in
    points, to time the groups to.
    """
    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    report = Report.of(Comparison.of([Path(f).expanduser() for f in listed], baseline, reach))
    if out is not None:
        report.write(out)
    return report


def _replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / _LISTING
    with filelock.FileLock(f"{listing}.lock"):  # a sweep's last workers may end together
        present = {entry.name for entry in folder.iterdir()}
        earlier = present & set(listing.read_text().split()) if listing.exists() else set()
        foreign = sorted(present & files.keys() - earlier)
        require(not foreign, f"{folder} has its own {some_of(foreign)}. Choose another --out.")
        for name in earlier:
            (folder / name).unlink()
        listing.write_text("\n".join(files))
        for name, content in files.items():
            (folder / name).write_bytes(content)
