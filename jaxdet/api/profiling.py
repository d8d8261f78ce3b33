"""Profiles of several models and resolutions."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdet.api.loading import load
from jaxdet.config import require
from jaxdet.data import Category, DataLike, Dataset, open_dataset
from jaxdet.data.drawing import is_drawing, save_drawing
from jaxdet.inference import Predictor, profiling
from jaxdet.inference.bundles import BundlePredictor
from jaxdet.inference.profiling import Profile
from jaxdet.writing import make_folder, replacing

if TYPE_CHECKING:
    from jaxdet.api.experiments import ExperimentLike

DEFAULT_BATCH, _LARGEST_BATCH = 8, 1024
_ANYTHING = (Category("object", 1),)
Name = str | os.PathLike[str]


def profile(
    models: Name | Iterable[Name],
    data: DataLike | None = None,
    out: Name | None = None,
    *,
    split: str | None = None,
    image_sizes: Sequence[int] = (),
    batch_size: int = DEFAULT_BATCH,
    experiment: ExperimentLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> list[Profile]:
    """Measures each model at each size. `data` adds AP, which `out` plots against latency."""
    require(0 < batch_size <= _LARGEST_BATCH, f"The batch size is from 1 to {_LARGEST_BATCH}.")
    if plot := Path(out).expanduser() if out else None:
        require(data is not None, "The plot shows AP against latency, so it needs --data.")
        require(plot.suffix.lower() == ".png", f"{plot}: the plot is a PNG. Name it so.")
        require(not plot.exists() or is_drawing(plot), f"{plot} exists. Choose another --out.")
        make_folder(plot.parent)
    dataset, profiles = None if data is None else open_dataset(data), []
    for model in [models] if isinstance(models, str | os.PathLike) else models:
        usual = _opened(model, experiment, overrides, dataset)
        own = dataset and usual.open(dataset)
        truth = (own.split(split), own.classes) if own else None
        sizes = () if isinstance(usual, BundlePredictor) else image_sizes
        for size in sizes or [usual.sizing.long_side]:
            changes = _resizing(usual, size)
            changed = {**(overrides or {}), **changes}
            predictor = _opened(model, experiment, changed, dataset) if changes else usual
            batch_sizes = sorted({1, batch_size})
            profiles.append(profiling.profile(os.fspath(model), predictor, truth, batch_sizes))
    if plot:
        _plot(profiles, plot)
    return profiles


def _opened(model: Name, experiment: Any, overrides: Any, dataset: Dataset | None) -> Predictor:
    """What an open-vocabulary model costs hardly depends on its prompts."""
    loaded = load(model, experiment, overrides)
    return loaded.for_classes(dataset.classes if dataset else loaded.classes or _ANYTHING)


def _resizing(predictor: Predictor, size: int) -> dict[str, int]:
    """A limit on the short side keeps its proportion."""
    long, short = predictor.sizing.long_side, predictor.sizing.short_side
    if size == long:
        return {}
    return {"image_size": size} | ({"short_side": round(short * size / long)} if short else {})


def _plot(profiles: Sequence[Profile], file: Path) -> None:
    from jaxdet.analysis.trade_off import plot_trade_off  # matplotlib is slow to import

    models = defaultdict(list)
    for each in profiles:
        assert each.scores
        models[each.name].append((each.image_size, each.latencies[0].total, each.scores["AP"] or 0))
    with replacing(file) as draft:
        save_drawing(plot_trade_off(models), draft)
