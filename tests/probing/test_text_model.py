"""A real model from the Hugging Face hub, against its own hidden states."""

import warnings

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sepnb import fit_probe, probe_layers
from sepnb.experiments.pretrained._docstrings import library_docstrings
from sepnb.experiments.pretrained._run import TEXT_MODELS, load_model, load_tokenizer
from sepnb.probing._capture.taps import Taps


@pytest.fixture(scope="module")
def minilm():
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    with warnings.catch_warnings(action="ignore"):  # the libraries' own, as they load
        try:
            hf_hub_download(TEXT_MODELS["minilm"], "model.safetensors")
        except LocalEntryNotFoundError as error:
            if isinstance(cause := error.__cause__, HfHubHTTPError):
                assert cause.response.status_code >= 429, f"the hub refuses the model: {cause}"
            pytest.skip("the hub cannot be reached")
        return load_model("minilm"), load_tokenizer("minilm")


@pytest.fixture(scope="module")
def docstrings():
    return library_docstrings()


def unpadded_states(model, tokenizer, texts):
    """Each text alone: (blocks, tokens, channels)."""
    inputs = (tokenizer(t, truncation=True, max_length=24, return_tensors="pt") for t in texts)
    with torch.no_grad():
        return [torch.cat(model(**x, output_hidden_states=True).hidden_states[1:]) for x in inputs]


def tokenize(tokenizer, texts, width, side="right"):
    short = tokenizer(texts, truncation=True, max_length=24)
    options = {"padding": "max_length", "max_length": width, "padding_side": side}
    return tokenizer.pad(short, return_tensors="pt", **options)


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_readouts_are_the_hidden_states_of_each_text_alone(minilm, docstrings, side):
    model, tokenizer = minilm
    texts = docstrings[0][:5]
    states, inputs = unpadded_states(*minilm, texts), dict(tokenize(tokenizer, texts, 32, side))
    by_hand = {"mean": lambda h: h.mean(1), "first": lambda h: h[:, 0], "last": lambda h: h[:, -1]}
    for readout, read in by_hand.items():
        found = {}
        with torch.no_grad():
            taps = Taps(model, inputs, max_features=384, blocks=True, readout=readout)
            taps.read(inputs, found.__setitem__)
        expected = torch.stack([read(h) for h in states], 1)
        torch.testing.assert_close(torch.stack([*found.values()][1:]), expected, atol=1e-4, rtol=0)


def test_the_profile_is_the_usual_recipes_whatever_the_padding(minilm, docstrings, monkeypatch):
    model, tokenizer = minilm
    monkeypatch.setattr(model.encoder, "layer", model.encoder.layer[:2])  # for speed
    texts, y = docstrings
    splits = (texts[:200], y[:200]), (texts[200:400], y[200:400])
    narrow, wide = (
        probe_layers(
            model,
            *((tokenize(tokenizer, part, width), labels) for part, labels in splits),
            blocks=True,
            max_features=384,
            progress=False,
        )
        for width in (24, 128)
    )
    assert narrow == wide
    assert [row.layer for row in wide.layers] == [
        "embeddings.word_embeddings",
        "encoder.layer.0",
        "encoder.layer.1",
    ]
    X = np.array([h[1].mean(0).numpy() for h in unpadded_states(*minilm, texts[:400])])
    with warnings.catch_warnings(action="ignore"):
        probe = make_pipeline(StandardScaler(), LogisticRegressionCV()).fit(X[:200], y[:200])
    assert wide.layers[2].test_accuracy >= probe.score(X[200:], y[200:400]) - 0.02 > 0.4
    train = tokenize(tokenizer, splits[0][0], 24), splits[0][1]
    probe = fit_probe(model, train, "encoder.layer.1")
    unseen = tokenize(tokenizer, splits[1][0], 40, "left")
    np.testing.assert_allclose(probe.features(unseen), X[200:], atol=1e-4)
    assert np.mean(probe.predict(unseen) == splits[1][1]) == wide.layers[2].test_accuracy
