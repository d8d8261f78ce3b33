"""Parts from outside the package need only its public names."""

import ast
import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples/extension"


@pytest.mark.parametrize("name", ["my_parts.py", "study.py"])
def test_the_example_uses_only_public_names(name):
    nodes = list(ast.walk(ast.parse((EXAMPLE / name).read_text())))
    packages, used = set(), []
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxdet"):
            names = {alias.name for alias in node.names}
            packages |= set(filter(str.islower, names)) if node.module == "jaxdet" else set()
            used += [(node.module, name) for name in names - packages]
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in packages:
            used.append((f"jaxdet.{node.value.id}", node.attr))
    assert used and all(name in importlib.import_module(module).__all__ for module, name in used)


@pytest.mark.long
def test_the_example_trains_resumes_sweeps_loads_and_exports(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)

    def command(line):
        words = [sys.executable, "-m", "jaxdet", *line.split()]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)

    command("train study.py --out run steps=100")
    assert "after step 100" in command("train study.py --out run steps=300").stderr
    scores = json.loads(command("evaluate run --experiment study.py --data shapes --json").stdout)
    assert scores["AP50"] > 0.4
    command("export run --experiment study.py --out bundle")
    exported = json.loads(command("evaluate bundle --data shapes --json").stdout)
    assert exported["AP"] == pytest.approx(scores["AP"], abs=1e-3)
    command("sweep study.py --out sweep steps=20")
    assert len((tmp_path / "sweep/report/summary.csv").read_text().splitlines()) == 1 + 4
