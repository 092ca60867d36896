"""Write down what a release offers, and small files that it wrote. Run it in that release's root:

PYTHONPATH=. python PATH/TO/record.py FOLDER
"""

import argparse
import inspect
import json
import os
import pickle
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import sepnb
from sepnb.cli import COMMANDS, main
from sepnb.datasets.images import Images

POINTS = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0], [3, 3], [3, 4]])
LABELS = np.array(list("aabbcc"))
RUN = ["run", "--depths", "4", "--width", "2", "--jobs", "1"]


def images():
    """Two classes of the same dim noise, and a bright one."""
    labels = np.repeat([0, 1, 2], 20)
    pixels = (np.arange(240) ** 3 % 97).astype(np.uint8).reshape(60, 1, 2, 2)
    pixels[labels == 2] += 120
    return Images((pixels, labels), (pixels[:1], labels[:1]), ("cat", "dog", "ship"))


def parameters(function):
    """Each parameter's name, kind and default, which is None if it has none."""
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def flags():
    found = {}
    for name, command in COMMANDS.items():
        command.add_arguments(parser := argparse.ArgumentParser())
        for action in parser._actions:
            choices = action.choices and sorted(map(str, action.choices))
            for flag in action.option_strings or [action.dest]:
                found[f"{name} {flag}"] = [action.nargs, action.required, choices]
    return found


def names():
    """Everything on the API page, and everything that a chapter imports."""
    sources = [path.read_text("utf-8") for path in sorted(Path("chapters").glob("*.md"))]
    paths = set()
    for module, listed in re.findall(
        r"^from (sepnb\S*) import (\([^)]*\)|.*)", "\n".join(sources), re.M
    ):
        paths |= {f"{module}:{name}" for name in re.findall(r"\w+", listed)}
    for file in Path("sepnb").rglob("*.py"):
        if "__all__" in file.read_text("utf-8"):
            module = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
            paths |= {f"{module}:{name}" for name in import_module(module).__all__}
    found = {}
    for path in sorted(paths):
        module, name = path.split(":")
        value = getattr(__import__(module, fromlist=[name]), name)
        own = getattr(value, "__module__", "").startswith("sepnb") and callable(value)
        found[path] = parameters(value) if own and not hasattr(value, "__members__") else None
        if inspect.isclass(value):
            for base in (b for b in value.__mro__ if b.__module__.startswith("sepnb")):
                for key, member in vars(base).items():
                    if not re.match("_|set_.*_request", key) or key == "__call__":
                        routine = inspect.isroutine(member) and callable(getattr(value, key))
                        found[f"{path}.{key}"] = (
                            parameters(getattr(value, key)) if routine else None
                        )
    return found


def record(out):
    from sepnb.study.pixels import decide_pixel_pairs

    os.environ["SEPNB_PRECISION"] = "float32"
    main([*RUN, "--trials", "1", "--out", str(out / "run")])
    with patch("sepnb.datasets.cifar.load_cifar10", lambda _: images()):
        decide_pixel_pairs(None, out / "pairs")
    data = (POINTS, LABELS)
    sepnb.probe_layers(torch.nn.ReLU(), data, data, shuffled=True, keep_scores=2).save(
        out / "profile.json"
    )
    verdicts = {i: sepnb.linear_separability(POINTS[:2], POINTS[i : i + 2]) for i in (2, 4)}
    classifier = sepnb.DistancePreservingClassifier(random_state=0).fit(*data)
    (out / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    layer = sepnb.nn.OrthogonalBRLT(2, 3)
    torch.nn.init.normal_(layer.b)
    torch.save(layer.state_dict(), out / "layer.pt")
    contents = {
        "verdicts": {str(i): verdict.to_dict() for i, verdict in verdicts.items()},
        "outputs": {
            "decision": classifier.decision_function(POINTS).tolist(),
            "radius": classifier.certified_radius(POINTS).tolist(),
            "layer": layer(torch.tensor(POINTS).float()).tolist(),
        },
        "names": names(),
        "flags": flags(),
    }
    for name, content in contents.items():
        lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in content.items())
        (out / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
