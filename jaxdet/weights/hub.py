"""Getting a checkpoint's files from a folder or from the Hugging Face hub."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError
from jaxdet.weights import torch_files

_CONFIG, _TENSORS, _PICKLED = "config.json", "model.safetensors", "pytorch_model.bin"


@dataclass(frozen=True)
class Download:
    """`find` fetches any other file of the checkpoint, if there is one of that name."""

    source: str
    config: dict[str, Any]
    tensor_file: Path
    find: Callable[[str], Path | None]

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        if file := self.find("preprocessor_config.json"):
            return read_json(file)
        file = self.find("processor_config.json")
        return read_json(file).get("image_processor", {}) if file else {}

    def tensors(self) -> dict[str, np.ndarray]:
        reader: Any = torch_files if self.tensor_file.name == _PICKLED else safetensors.numpy
        try:
            return reader.load_file(self.tensor_file)
        except MemoryError:
            raise
        except Exception as error:  # a pickle fails in many ways
            raise UserError(
                f"{self.tensor_file} is damaged, or is not plain weights ({error}). "
                "Download it again, or save the model again with transformers."
            ) from None


def download(source: str) -> Download:
    """A folder wins over a hub id of the same name. Files in the hub's cache need no network."""
    folder = Path(source).expanduser()
    if not folder.exists() and (
        folder.parent.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
    ):
        raise UserError(
            f"{source}: no such folder. Give a run folder, a checkpoint's folder, "
            "or a hub id such as facebook/detr-resnet-50."
        )

    def find(name: str) -> Path | None:
        if folder.exists():
            return folder / name if (folder / name).is_file() else None
        return _from_hub(source, name)

    config, tensor_file = find(_CONFIG), find(_TENSORS) or find(_PICKLED)
    if config is None or tensor_file is None:
        raise UserError(
            f"{source} is no run folder (with run.json) and no checkpoint (with {_CONFIG}, and "
            f"{_TENSORS} or {_PICKLED}). Give the folder that holds those."
        )
    return Download(source, read_json(config), tensor_file, find)


def _from_hub(repository: str, name: str) -> Path | None:
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(repository, name)
        if cached is None:
            return Path(hub.hf_hub_download(repository, name))
        return Path(cached) if isinstance(cached, str) else None  # it is known not to exist
    except hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub, its HTTP client and the disk each raise their own
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UserError(
            f"{repository} is no local folder, and its {name} could not be fetched from the "
            f"Hugging Face hub: {reason}\nCheck the name and the connection, or download the "
            "model elsewhere and give its folder."
        ) from None
