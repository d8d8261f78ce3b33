"""Finding a prepared dataset of tensorflow-datasets, or preparing it."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from jaxdet.errors import UserError
from jaxdet.terminal import note

_PREPARE = "tfds build {} --file_format=array_record"


def prepared(name: str) -> Any:
    """The builder of a dataset that is ready to read."""
    import tensorflow_datasets as tfds  # slow to import
    from tensorflow_datasets.core import read_only_builder, registered

    folder = Path(name).expanduser()
    try:
        if (folder / "features.json").is_file():
            builder = tfds.builder_from_directory(folder)
        else:  # from the files alone, since the catalogue's own classes may import TensorFlow
            builder = read_only_builder.builder_from_files(name)
    except registered.DatasetNotFoundError:
        builder = _prepare(name)
    except ValueError as error:
        raise UserError(f"tfds:{name}: {error}") from None
    if tfds.core.FileFormat.ARRAY_RECORD not in builder.info.available_file_formats():
        raise UserError(
            f"{builder.data_dir} is not in ArrayRecord format. Prepare it again under another "
            f"TFDS_DATA_DIR: {_PREPARE.format(builder.info.full_name.rpartition('/')[0])}"
        )
    return builder


def _prepare(name: str) -> Any:
    """A user's own builder is run. The catalogue's are large downloads, so they are not."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import naming, registered

    try:
        kind = registered.imported_builder_cls(naming.parse_builder_name_kwargs(name)[0].name)
    except registered.DatasetNotFoundError:
        raise UserError(
            f"tfds:{name}: no such dataset is prepared under TFDS_DATA_DIR, and no builder has "
            "this name. Give its folder, or define its builder in the experiment file."
        ) from None
    if kind.__module__.startswith("tensorflow_datasets."):
        raise UserError(
            f"tfds:{name} is not prepared under TFDS_DATA_DIR (by default ~/tensorflow_datasets). "
            "Preparing it needs TensorFlow, once and in any environment:\n"
            "  pip install tensorflow tensorflow-datasets importlib-resources "
            "apache-beam mlcroissant\n"
            f"  {_PREPARE.format(name)}"
        )
    builder = tfds.builder(name, file_format="array_record")
    note(f"Preparing {name} in {builder.data_dir}.")
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    with redirect_stdout(sys.stderr):
        builder.download_and_prepare(download_config=offline)
    return builder


class Examples:
    """A split's stored messages. TFDS's own way to parse without decoding imports TensorFlow."""

    def __init__(self, builder: Any, split: str) -> None:
        from tensorflow_datasets.core.decode import DeserializeMethod
        from tensorflow_datasets.proto import tf_example_pb2

        self._parse = tf_example_pb2.Example.FromString
        self._source = builder.as_data_source(split, deserialize_method=DeserializeMethod.RAW_BYTES)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> Mapping[str, Any]:
        return self._parse(self._source[index]).features.feature
