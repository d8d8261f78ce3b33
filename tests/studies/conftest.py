import pytest

from jaxdet.api.training import Trainer
from tests.studies.made_up import scripted_train


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(Trainer, "train", scripted_train)
    monkeypatch.setattr(Trainer, "check", lambda *_: None)


@pytest.fixture
def study_file(tmp_path, coco_folder):
    def write(sweep, more=""):
        lines = [
            "from optuna.distributions import FloatDistribution" * ("Search" in sweep),
            "from jaxdet.studies import Search, grid",
            "from tests.helpers import tiny_experiment",
            f"experiment = tiny_experiment({str(coco_folder)!r})",
            more,
            f"sweep = {sweep}",
        ]
        (tmp_path / "study.py").write_text("\n".join(lines))
        return tmp_path / "study.py"

    return write
