"""Opens a user's file."""

import gzip
import io
import zlib
from pathlib import Path

from tiletune.errors import InputError
from tiletune.formats.limits import MOST_BYTES


def read_bytes(path: Path, limit: int = MOST_BYTES) -> bytes:
    """A pipe or an archive does not tell its size, so no more is read than shows it to be too large."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            if path.stat().st_size <= limit and len(content := file.read(limit + 1)) <= limit:
                return bytes(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    except ValueError:
        raise InputError(f"{str(path)!r} is no file's name.") from None
    raise InputError(f"{path}: it is larger than the limit of {limit >> 20} MiB.")


def read_text(path: Path, limit: int = MOST_BYTES) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
