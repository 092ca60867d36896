"""Probe two public pretrained models on parts of CIFAR-10."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from sepnb._hardware import Device, best_device, clock, describe, fast_dtype, strict_arithmetic
from sepnb.datasets.cifar import load_cifar10
from sepnb.datasets.images import Split
from sepnb.probing import probe_layers
from sepnb.results import Profile
from sepnb.results.storage import environment
from sepnb.study.runner import Work, run

MODELS = {"resnet18": "timm/resnet18.a1_in1k", "dinov2": "facebook/dinov2-small"}
SUBSETS, N_TRAIN, N_TEST = 3, 2000, 1000
SIDE, MAX_FEATURES = 112, 2048
# Room for the transformer's features in float32. Without it, the model runs again at every step.
CACHE_BYTES = 2**32
# The channel statistics that both models were trained with.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def probe_pretrained(cifar: Path | None, out: Path, *, device: Device | None = None) -> None:
    """Write a profile of each model on each of three disjoint subsets. Finished ones are kept."""
    device, data = best_device(device), load_cifar10(cifar)
    dtype = fast_dtype(device)
    keys = {
        f"{name}-subset{subset}.json": (name, subset)
        for name in MODELS
        for subset in range(SUBSETS)
    }

    def finished(folder: Path) -> list[str]:
        files = [file for file in keys if (folder / file).exists()]
        for file in files:
            if Profile.load(folder / file).settings.get("data_digest") != data.digest:
                raise ValueError(f"{folder / file} was computed from other images. Move it away.")
        return files

    def probe(file: str, progress: bool) -> tuple[str, Profile]:
        name, subset = keys[file]
        model = load_model(name).to(device, dtype)
        train, test = _subset(data.train, subset, N_TRAIN), _subset(data.test, subset, N_TEST)
        start = clock(device)
        with (
            strict_arithmetic(),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            profile = probe_layers(
                model,
                train,
                test,
                max_features=MAX_FEATURES,
                cache_bytes=CACHE_BYTES,
                progress=progress,
            )
        settings: Any = {
            **profile.settings,
            "model": MODELS[name],
            "data_digest": data.digest,
            "seconds": round(clock(device) - start, 1),
            **describe(device, dtype),
            **environment(),
        }
        return file, replace(profile, classes=data.classes, settings=settings)

    def save(record: tuple[str, Profile], folder: Path) -> str:
        record[1].save(folder / record[0])
        return record[0]

    work = Work(
        name="pretrained",
        unit="profile",
        identity=("pretrained", data.digest),
        keys=list(keys),
        finished=finished,
        compute=probe,
        save=save,
    )
    run(work, Path(out))


def load_model(name: str) -> nn.Module:
    try:
        import timm
        import transformers
    except ImportError as error:
        raise ValueError(
            'these models need timm and transformers: run pip install ".[pretrained]" in the '
            "sepnb folder"
        ) from error
    if name == "resnet18":
        return timm.create_model(f"hf_hub:{MODELS[name]}", pretrained=True)
    model: Any = transformers.AutoModel.from_pretrained(MODELS[name])
    return model


def _subset(split: Split, number: int, size: int) -> tuple[torch.Tensor, np.ndarray]:
    images, labels = split
    rows = np.random.default_rng(0).permutation(len(labels))[number * size :][:size]
    mean, deviation = torch.tensor([MEAN, DEVIATION])[..., None, None]
    x = (torch.from_numpy(images[rows]) / 255 - mean) / deviation
    return F.interpolate(x, SIDE, mode="bilinear"), labels[rows]
