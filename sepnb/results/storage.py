"""Where measurements live, and how they are written and read."""

import json
import os
import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sepnb import __version__


def data_dir() -> Path:
    """The measurements that ship with the book: ``data/`` in a checkout, or the wheel's copy."""
    package = Path(__file__).resolve().parents[1]
    return package / "_data" if (package / "_data").is_dir() else package.parent / "data"


def write_json(path: Path, content: Any) -> None:
    """Write atomically: after a crash the file is whole or absent."""
    text = json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file for any fault in its contents."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path} is corrupt ({cause}). Restore it or move it away.") from error


def read_json(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Read a file whose ``format`` is `kind` and whose ``version`` is at most `newest`."""
    with reading(path):
        content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or content.pop("format", None) != kind:
        raise ValueError(f"{path} is not a {kind} file. Move it away.")
    with reading(path):
        found = int(content.pop("version"))
    if found > newest:
        raise ValueError(
            f"{path} has format version {found}, and this sepnb reads up to version {newest}. "
            "Upgrade sepnb."
        )
    return content


def environment() -> dict[str, str]:
    """The processor and the versions that a measurement depends on."""
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        names = [line for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    packages = {"sepnb": __version__} | {x: version(x) for x in ("numpy", "scipy", "torch")}
    return {"processor": processor, "python": platform.python_version(), **packages}
