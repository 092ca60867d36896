"""A verdict on each empirical claim of Belcher et al. (2020), from whatever has been measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sepnb.hebb import hebb_risk, hebb_risk_approx
from sepnb.results.rules import Effect, judge, layer_effects, pooling_effects, verdict
from sepnb.results.trials import Trial

__all__ = ["GOOD_APPROXIMATION", "WORDS"]

#: The paper's approximation is "very good" for a curve if it is always within this many points.
GOOD_APPROXIMATION = 1.0
#: The claims about networks, in a few words.
WORDS = {
    "rise-train": "Training accuracy rises with depth",
    "rise-test": "Test accuracy rises with depth",
    "uneven": "The rise is not monotonic",
    "conv-train": "Convolutions lower training accuracy",
    "conv-test": "Convolutions lower test accuracy",
    "relu-train": "Rectifiers raise training accuracy",
    "relu-test": "Rectifiers raise test accuracy",
    "swing": "The zigzag is larger in training",
    "pool-train": "Pools lower training accuracy",
    "pool-test": "Pools raise test accuracy",
    "max-pool": "Max pools beat average pools",
}


@dataclass(frozen=True)
class Finding:
    """A verdict, the evidence for it in a sentence, and the effects behind it."""

    verdict: str
    evidence: str
    effects: tuple[Effect, ...] = ()


def judge_claims(
    trials: Sequence[Trial],
    controls: Mapping[str, Sequence[Trial]] | None = None,
    pairs: pd.DataFrame | None = None,
) -> dict[str, Finding]:
    """Apply the rules of `sepnb.results.rules` to trials, their controls and the pixel pairs.

    The keys are ``rise``, ``conv``, ``relu`` and ``pool``, each followed by ``-train`` or
    ``-test``, then ``uneven``, ``swing``, ``max-pool``, ``pixels`` and ``approximation``.
    A claim is undecided if its layers, its controls or the pairs are missing.
    """
    effects = layer_effects(trials)
    paired = [(controls or {}).get(name) for name in ("baseline", "average-pool")]
    effects["max-pool"] = pooling_effects(paired[0], paired[1]) if paired[0] and paired[1] else []
    findings = {claim: _from_effects(found) for claim, found in effects.items()}
    pixels = _from_effects([]) if pairs is None else _pixels(pairs)
    return {**findings, "pixels": pixels, "approximation": _approximation()}


def claims_table(findings: Mapping[str, Finding]) -> pd.DataFrame:
    """The findings of `judge_claims` about networks: a verdict and its evidence for each claim."""
    rows = {words: (findings[key].verdict, findings[key].evidence) for key, words in WORDS.items()}
    return pd.DataFrame(rows, ["verdict", "evidence"]).T.rename_axis("claim")


def _from_effects(effects: list[Effect]) -> Finding:
    if not effects:
        return Finding("undecided", "not measured")
    ordered = sorted(effects, key=lambda effect: effect.mean)
    least, most = ordered[0].text(), ordered[-1].text()
    held = sum(effect.supported for effect in effects)
    evidence = f"{held} of {len(effects)} effects hold; they run from {least} to {most} points"
    if len(effects) == 1:
        evidence = f"its one effect is {least} points"
    return Finding(judge(effects), evidence, tuple(effects))


def _pixels(pairs: pd.DataFrame) -> Finding:
    """Only a certified verdict is a condition: that the pair is not linearly separable."""
    inseparable = ~pairs.loc[pairs["exact"], "separable"]
    evidence = f"{inseparable.sum()} of {len(inseparable)} certified pairs are inseparable"
    return Finding(verdict(list(inseparable)), evidence)


def _approximation() -> Finding:
    """Each of the twelve curves of the paper's Figure 1 is a condition, for m from 1 to 1,000."""
    sizes = np.unique(np.geomspace(1, 1000, 25).round())
    p, delta, m = np.meshgrid([50, 100, 200], [1, 2, 3, 4], sizes, indexing="ij")
    gap = hebb_risk_approx(m=m, p=p, delta=delta) - hebb_risk(m=m, p=p, delta=delta)
    worst = 100 * np.abs(gap).max(axis=2).ravel()
    good = worst <= GOOD_APPROXIMATION
    evidence = (
        f"{good.sum()} of {len(good)} curves stay within {GOOD_APPROXIMATION:g} point of the "
        f"exact risk; the worst gap is {worst.max():.2f}"
    )
    return Finding(verdict(list(good)), evidence)
