import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from jaxdet import UserError, weights
from tests.helpers import write_json


def tensors_in(folder):
    write_json(folder / "config.json", {})
    return weights.download(str(folder)).tensors()


def test_views_and_types_that_torch_saved(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/counting.bin", tmp_path / "pytorch_model.bin")
    x = np.arange(24).reshape(4, 6)
    expected = {"whole": x, "view": x[1:, 2:].T, "half": x[0], "brain": x[1], "ids": [[0, 1, 2]]}
    found = {name: tensor.astype(float).tolist() for name, tensor in tensors_in(tmp_path).items()}
    assert found == {name: np.array(own).tolist() for name, own in expected.items()} | {
        "scalar": 2.5
    }


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Writer:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    with zipfile.ZipFile(tmp_path / "pytorch_model.bin", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": Writer()}))
    with pytest.raises(UserError, match=r"asks to run _?io\.open"):
        tensors_in(tmp_path)
    assert not (tmp_path / "written").exists()
