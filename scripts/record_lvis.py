"""Records the `lvis` package's figures for the tests' random cases.

usage: pip install --no-deps lvis && python -m scripts.record_lvis

Its own requirements would replace OpenCV's headless build.
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from lvis import LVIS, LVISEval, LVISResults

from tests.evaluation.cases import LVIS_CASES, federated_case
from tests.helpers import write_json


def figures(seed: int, limit: int) -> dict[str, float]:
    document, results = federated_case(seed)
    with tempfile.TemporaryDirectory() as scratch:
        truth = LVIS(write_json(Path(scratch, "truth.json"), document))
    scorer = LVISEval(truth, LVISResults(truth, results, limit), "bbox")
    scorer.params.max_dets = limit
    scorer.run()
    return scorer.get_results()


if __name__ == "__main__":
    np.float = float  # which it still uses
    recorded = {"lvis": version("lvis"), "cases": [figures(*case) for case in LVIS_CASES]}
    file = Path(__file__).parents[1] / "tests" / "fixtures" / "lvis.json"
    file.write_text(json.dumps(recorded) + "\n")
