import json
import subprocess
import sys

import numpy as np
import pytest

from sepnb.datasets.cifar import CLASSES
from sepnb.datasets.images import Images
from sepnb.results import data_dir, load_trials
from sepnb.study.pixels import decide_pixel_pairs, load_pixel_pairs, verify_pixel_pair


def made_up(seed):
    """Two classes of the same dim noise, and a bright one."""
    labels = np.repeat([0, 1, 2], 40)
    images = np.random.default_rng(seed).integers(0, 100, (120, 1, 2, 2), dtype=np.uint8)
    images[labels == 2] += 120
    return Images((images, labels), (images[:1], labels[:1]), ("cat", "dog", "ship"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("sepnb.study.pixels.load_cifar10", lambda _: made_up(0))
    decide_pixel_pairs(None, tmp_path)
    return tmp_path


def test_verdicts_are_stored_with_certificates(folder):
    frame = load_pixel_pairs(folder)
    assert frame[["a", "b", "separable", "exact"]].to_numpy().tolist() == [
        ["cat", "dog", False, True],
        ["cat", "ship", True, True],
        ["dog", "ship", True, True],
    ]
    assert verify_pixel_pair("dog", "cat", made_up(0), folder=folder)
    assert verify_pixel_pair("cat", "ship", made_up(0), folder=folder)
    path = folder / "cat-ship.json"
    record = json.loads(path.read_text())
    record["verdict"]["b"] += 1000
    path.write_text(json.dumps(record))
    assert not verify_pixel_pair("cat", "ship", made_up(0), folder=folder)


def test_resuming_decides_only_what_is_missing(folder):
    (folder / "cat-ship.json").unlink()
    before = {path: path.stat().st_ino for path in folder.iterdir()}
    decide_pixel_pairs(None, folder)
    assert len(load_pixel_pairs(folder)) == 3
    assert {path: path.stat().st_ino for path in before} == before


def test_wrong_files_are_named(folder):
    with pytest.raises(ValueError, match="cat-dog.json was computed from other images"):
        verify_pixel_pair("cat", "dog", made_up(1), folder=folder)
    with pytest.raises(ValueError, match="two of the classes"):
        verify_pixel_pair("cat", "cow", made_up(0), folder=folder)
    with pytest.raises(ValueError, match="no pair verdicts"):
        load_pixel_pairs(folder / "absent")
    path = folder / "cat-dog.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"version": 2}))
    with pytest.raises(ValueError, match="cat-dog.json has format version 2"):
        load_pixel_pairs(folder)
    record["verdict"]["weights_a"] = "AAAA"
    path.write_text(json.dumps(record))
    with pytest.raises(ValueError, match="cat-dog.json is corrupt"):
        decide_pixel_pairs(None, folder)


def test_the_shipped_verdicts_cover_cifar10():
    frame = load_pixel_pairs()
    assert len(set(zip(frame.a, frame.b, strict=True))) == 45
    assert {*frame.a, *frame.b} == set(CLASSES)
    assert frame.exact.all()
    files = (data_dir() / "pixel-pairs").glob("*.json")
    assert {json.loads(path.read_text())["digest"] for path in files} == {
        load_trials()[0].data_digest
    }


def test_torch_is_not_imported():
    code = "import sys, sepnb.study.pixels; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
