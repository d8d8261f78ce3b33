"""Notes and progress for people. They go to stderr, which leaves stdout to results."""

from collections.abc import Iterable, Iterator

from rich import progress
from rich.console import Console

# Markup is off because class and file names are users' text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(text: str) -> None:
    console.print(text, soft_wrap=True)


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def points(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def tracked[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)


def progress_bar() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
        redirect_stdout=False,
    )
