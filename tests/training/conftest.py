import pytest

import jaxdet
from tests.training.toy import toy_experiment


@pytest.fixture(scope="session")
def toy(coco_folder):
    return toy_experiment(coco_folder)


@pytest.fixture(scope="session")
def toy_run(toy, tmp_path_factory):
    return jaxdet.train(toy, tmp_path_factory.mktemp("toy"))
