"""What the scripts that record the peers' outputs share."""

import json
from pathlib import Path

import numpy as np
import torch

from tests.reference import probe

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def normalised(pixels: np.ndarray) -> torch.Tensor:
    return torch.tensor((pixels / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)


def summary(name: str, values: np.ndarray) -> list[float]:
    values = values.astype(float)
    return [
        float(f"{x:.6g}")
        for x in (np.linalg.norm(values), (values * probe(name, values.shape)).sum())
    ]


def rounded(values: torch.Tensor) -> list:
    return values.detach().double().round(decimals=6).tolist()


def save(name: str, content: dict) -> None:
    Path("tests/fixtures", f"{name}.json").write_text(json.dumps(content) + "\n")
