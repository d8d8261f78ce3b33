"""Early stopping, which follows from the log and so needs no state of its own."""

from collections.abc import Sequence
from typing import Any

from jaxdet.training.experiment import Experiment


def has_stalled(validations: Sequence[dict[str, Any]], experiment: Experiment) -> bool:
    """Patience counts from the best AP above 0, since a DETR scores none for a long while."""
    aps = [line["AP"] or 0 for line in validations]
    if not (experiment.patience and any(aps)):
        return False
    return len(aps) - 1 - aps.index(max(aps)) >= experiment.patience
