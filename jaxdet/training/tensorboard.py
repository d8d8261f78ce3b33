"""A run's lines and pictures as TensorBoard events."""

import io
import os
import time
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2, summary_pb2

_SPEED = ("step_seconds", "data_seconds", "images_per_second", "compile_seconds")
_STAMP = ("step", "progress", "seconds")


class Board:
    """Writes in the caller's thread. `SummaryWriter`'s own would hang the run on a full disk."""

    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        self._writer = EventsWriter(
            str(folder.absolute() / "events"), f".{os.getpid()}.{first_step}"
        )
        # TensorBoard then forgets what an interrupted command wrote from this step on.
        self._write(first_step, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def add_line(self, line: dict[str, Any]) -> None:
        section = "validation" if "AP" in line else "train"
        values = [
            {"tag": f"{'speed' if name in _SPEED else section}/{name}", "simple_value": value}
            for name, value in line.items()
            if name not in _STAMP and isinstance(value, int | float)
        ]
        self._write(line["step"], summary=summary_pb2.Summary(value=values))

    def add_picture(self, step: int, name: str, picture: Image.Image) -> None:
        picture.save(encoded := io.BytesIO(), "jpeg", quality=90)
        image = {"width": picture.width, "height": picture.height, "colorspace": 3}
        value = {"tag": name, "image": image | {"encoded_image_string": encoded.getvalue()}}
        self._write(step, summary=summary_pb2.Summary(value=[value]))

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(event_pb2.Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
