"""The commands. Each imports what it needs, so that those without JAX start at once."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxdet
from jaxdet.cli import printing, using
from jaxdet.cli.options import DATA_HELP, AsJson, Data, Overrides
from jaxdet.config import parse_overrides, require
from jaxdet.errors import UserError
from jaxdet.terminal import note

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"jaxdet {version('jaxdet')}, on JAX {version('jax')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Object-detection research on JAX and Flax."""


@app.command()
def train(
    context: typer.Context,
    experiment: Annotated[str, Argument(help="A Python file or a recipe's name.")],
    overrides: Overrides = None,
    data: Annotated[str | None, Option(help=DATA_HELP)] = None,
    out: Annotated[Path | None, Option(help="The run folder. Default: runs/EXPERIMENT.")] = None,
) -> None:
    """Train an experiment, or resume it."""
    started = time.monotonic()
    from jaxdet import hosts
    from jaxdet.api.experiments import blaming, load_experiment

    context.obj["has_peers"] = hosts.connect()  # before the experiment file computes anything
    plan = load_experiment(experiment).override(_changes(overrides, data))
    with blaming(experiment):
        run = jaxdet.train(plan, out or Path("runs", Path(experiment).stem), started=started)
    if hosts.join().is_leader:
        printing.print_run(run)


@app.command()
def sweep(
    experiment: Annotated[str, Argument(help="A Python file with `experiment` and `sweep`.")],
    overrides: Overrides = None,
    data: Annotated[str | None, Option(help=DATA_HELP)] = None,
    out: Annotated[Path | None, Option(help="The folder. Default: sweeps/EXPERIMENT.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check and list the trials.")] = False,
) -> None:
    """Train a sweep's trials and compare them. Run it again to resume, or to add a worker."""
    from jaxdet.api.experiments import blaming

    out, changes = out or Path("sweeps", Path(experiment).stem), _changes(overrides, data)
    with blaming(experiment):
        outcomes = jaxdet.sweep(experiment, out, overrides=changes, dry_run=dry_run)
    printing.print_outcomes(outcomes)
    if dry_run:
        return
    if any(outcome.status.is_open for outcome in outcomes):
        note("Other workers have the unfinished trials. The last to end writes the report.")
    else:
        try:
            compare([out])
        except UserError as error:
            note(f"No report: {error}")
    raise typer.Exit(int(any(outcome.status.went_wrong for outcome in outcomes)))


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(help="Run folders, or folders of them.")],
    out: Annotated[
        Path | None, Option(help="Default: FOLDER/report, or ./report for several folders.")
    ] = None,
    baseline: Annotated[
        str | None, Option(help="A group's label or one of its runs. Default: the first.")
    ] = None,
    reach: Annotated[
        list[float] | None, Option(metavar="AP", help="Time the groups to this AP, in points.")
    ] = None,
) -> None:
    """Compare runs over their seeds, in tables and figures."""
    out = out or Path(*folders if len(folders) == 1 else (), "report")
    printing.print_report(jaxdet.compare(folders, out, baseline=baseline, reach=reach or ()), out)


for command in (
    using.evaluate,
    using.predict,
    using.label,
    using.score,
    using.analyze,
    using.profile,
    using.export,
):
    app.command()(command)


@app.command()
def data(
    path: Data,
    overrides: Annotated[
        list[str] | None, Argument(help="Changes to --recipe, as key=value.")
    ] = None,
    as_json: AsJson = False,
    all_images: Annotated[
        bool, Option("--all-images", help="Decode every image, however many there are.")
    ] = False,
    sheet: Annotated[Path | None, Option(help="Draw samples into this image file.")] = None,
    recipe: Annotated[
        str | None,
        Option(help="Augment the sheet as this experiment does, or count what it cannot learn."),
    ] = None,
    split: Annotated[
        str | None, Option(help="That of --sheet and --recipe. Default: train.")
    ] = None,
    coco: Annotated[Path | None, Option(help="Write the dataset to this new COCO folder.")] = None,
) -> None:
    """Show a dataset's classes, splits and problems. Draw it, or convert it."""
    from jaxdet.data import open_dataset, survey, write_coco
    from jaxdet.data.sheet import plain_samples, save_sheet

    require(bool(sheet or recipe) or not split, "--split needs --sheet FILE or --recipe.")
    require(bool(recipe) or not overrides, f"Give one path. Settings need --recipe: {overrides}")
    dataset, more = open_dataset(path), {}
    if sheet or recipe:
        chosen = dataset.split(split or ("train" if "train" in dataset.splits else None))
        require(bool(chosen.records), "The split has no images. Choose another with --split.")
    if recipe:
        from jaxdet.api.coverage import coverage
        from jaxdet.api.experiments import augmented_samples, blaming, load_experiment

        plan = load_experiment(recipe).override(parse_overrides(overrides or []))
        with blaming(recipe):
            if sheet:
                samples = augmented_samples(plan, chosen)
            else:
                more["assignment"] = coverage(plan, chosen, dataset.classes)
    elif sheet:
        samples = plain_samples(chosen.records)
    if sheet:
        save_sheet(samples, dataset.classes, sheet)
        note(f"Drew {sheet}.")
    if coco:
        write_coco(dataset, coco)
        note(f"Wrote {coco}.")
    printing.print_survey(survey(dataset, all_images) | more, as_json)


@app.command()
def recipes() -> None:
    """List the built-in experiments."""
    from jaxdet.recipes import RECIPES

    summaries = [(name, str(recipe.__doc__).splitlines()[0]) for name, recipe in RECIPES.items()]
    printing.print_table(("recipe", "what it trains"), summaries)


def _changes(overrides: list[str] | None, data: str | None) -> dict[str, Any]:
    return parse_overrides(overrides or []) | ({"data": data} if data else {})
