"""Writing a result so that a failure halfway loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxdet.errors import UserError


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Choose another place to write to.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which becomes the file at the end. A pipe is written directly."""
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{os.getpid()}.{target.name}")
    make_folder(target.parent)
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)) or isinstance(error, BrokenPipeError):
            raise
        raise UserError(f"{path}: {error.strerror}. Choose another place to write to.") from None
    finally:
        draft.unlink(missing_ok=True)
