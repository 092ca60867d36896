"""Where measurements live, and how they are written and read."""

import json
import os
import platform
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sepnb._version import __version__
from sepnb.results.records import Machine

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


def data_dir() -> Path:
    """The measurements that ship with the book: ``data/`` in a checkout, or the wheel's copy."""
    package = Path(__file__).resolve().parents[1]
    return package / "_data" if (package / "_data").is_dir() else package.parent / "data"


def record_files(folder: Path) -> list[Path]:
    """The JSON files in `folder`, without the hidden ones that file managers leave."""
    return sorted(folder.glob("[!.]*.json"))


def write_json(path: Path, content: Any) -> None:
    write_whole(path, (json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n").encode())


def write_whole(path: Path, content: bytes) -> None:
    """Write atomically: after a crash the file is whole or absent."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Blame the file for any fault in its contents."""
    faults += (KeyError, TypeError, ValueError, AttributeError)
    try:
        yield
    except faults as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path} is corrupt ({cause}). Restore it or move it away.") from error


def read_json(
    path: Path, kind: str, newest: int, upgrades: Sequence[Upgrade] = ()
) -> dict[str, Any]:
    """Read a file through `check_format`."""
    with reading(path):
        content = json.loads(path.read_bytes())
    return check_format(content, path, kind, newest, upgrades)


def check_format(
    content: Any, path: Path, kind: str, newest: int, upgrades: Sequence[Upgrade] = ()
) -> dict[str, Any]:
    """`content` without its ``format``, which must be `kind`, brought up to version `newest`.

    `upgrades` turn version 1 into version 2, that into version 3, and so on.
    """
    if not isinstance(content, dict) or content.pop("format", None) != kind:
        raise ValueError(f"{path} is not a {kind} file. Move it away.")
    with reading(path):
        found = int(content.pop("version"))
    if found > newest:
        raise ValueError(
            f"{path} has format version {found}, and this sepnb reads up to version {newest}. "
            "Upgrade sepnb."
        )
    with reading(path):
        for upgrade in upgrades[found - 1 :]:
            content = upgrade(content)
    return content


def environment() -> Machine:
    """The processor and the versions that a measurement depends on."""
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        names = [line for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    return Machine(
        processor=processor,
        python=platform.python_version(),
        sepnb=__version__,
        numpy=version("numpy"),
        scipy=version("scipy"),
        torch=version("torch"),
    )
