"""Does a re-run agree with what is stored? One rule serves every experiment.

On another machine training takes another path, much as it does from another seed. So a re-run is
judged as one more seed of its family, the stored records that differ from it only in their seeds.

With n such seeds, of mean m and standard deviation s, a new one lies within

    m ± t · s · √(1 + 1/n)

where t is a quantile of Student's distribution. That interval is the tolerance of each quantity,
unless its slack is wider. A second test takes the mean of each measure over its places, such as
the layers. That mean varies less than its terms do, so it shows a small error that they all share.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sepnb.runs._quantities import Quantities
from sepnb.runs._records import Record

#: The chance that a faithful re-run fails each of the two tests, if its quantities are normal.
FALSE_ALARMS = 0.005
#: A family with fewer seeds shows its spread too poorly, and borrows from the other families.
ENOUGH_SEEDS = 10
#: The mean of a measure is tested if it has this many places. It gets half of their slack.
ENOUGH_PLACES, SHARED_SLACK = 3, 0.5
EVERY_PLACE = "every place"


class Reference:
    """The quantities of some stored records, to which re-runs can be compared."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.quantities = {record.stem: record.quantities() for record in records}
        self._families: dict[str, list[Quantities]] = defaultdict(list)
        for record in records:
            self._families[record.family].append(self.quantities[record.stem])

    def compare(self, family: str, found: Mapping[tuple[str, str], float]) -> pd.DataFrame:
        """A row for each of the values `found`, and one for each measure's mean.

        The columns are ``found``, ``expected``, ``tolerance``, ``unit`` and ``excess``, which is
        the gap over the tolerance. A quantity agrees if that is at most 1.
        """
        known = {key: each for seed in self._families[family] for key, each in seed.items()}
        places = defaultdict(list)
        for key in filter(known.__contains__, found):
            places[key[0]].append(key)
        # A test is a name and the keys that it averages: one key, or all the places of a measure.
        singles = {key: [key] for keys in places.values() for key in keys}
        means = {
            (measure, EVERY_PLACE): keys
            for measure, keys in places.items()
            if len(keys) >= ENOUGH_PLACES
        }

        rows = {}
        for tests, share_of_slack in ((singles, 1.0), (means, SHARED_SLACK)):
            for name, keys in tests.items():
                expected = self._expectation(family, keys, len(tests))
                rows[name] = {
                    "found": np.mean([found[key] for key in keys]),
                    "expected": expected.mean,
                    "tolerance": max(expected.reach, share_of_slack * expected.slack),
                    "unit": known[keys[0]].unit,
                }
        table = pd.DataFrame.from_dict(rows, orient="index")
        excess = (table["found"] - table["expected"]).abs() / table["tolerance"]
        return table.assign(excess=excess.fillna(np.inf))

    def _expectation(self, family: str, keys: list[tuple[str, str]], tests: int) -> "_Expectation":
        """Where a new seed should put the mean of the quantities under `keys`."""
        own = _Seeds.of(self._families[family], keys)
        deviation, freedom = own.deviation, own.number - 1
        if own.number < ENOUGH_SEEDS:
            every = [_Seeds.of(seeds, keys) for seeds in self._families.values()]
            pooled, freedom = _pooled([each for each in every if each.number > 1])
            # `pooled` is in units of the slack, so this family's slack gives it a size again.
            deviation = max(deviation, pooled * own.slack)
        if not freedom:  # nothing was run from two seeds
            return _Expectation(own.mean, own.slack, reach=0.0)

        # Bonferroni's rule shares out the false alarms among the tests, and between two sides.
        t = -stdtrit(freedom, FALSE_ALARMS / (2 * tests))  # Student's upper quantile
        return _Expectation(own.mean, own.slack, t * deviation * np.sqrt(1 + 1 / own.number))


class _Expectation(NamedTuple):
    mean: float
    slack: float
    #: Half the width of the interval in which a new seed should lie.
    reach: float


class _Seeds(NamedTuple):
    """What the seeds of one family say about the mean of some quantities."""

    number: int
    mean: float
    deviation: float
    slack: float

    @classmethod
    def of(cls, seeds: list[Quantities], keys: list[tuple[str, str]]) -> "_Seeds":
        whole = [seed for seed in seeds if all(key in seed for key in keys)]
        if not whole:
            return cls(0, np.nan, np.nan, np.nan)
        values = np.mean([[seed[key].value for key in keys] for seed in whole], axis=1)
        slack = np.mean([seed[key].slack for seed in whole for key in keys])
        deviation = values.std(ddof=1) if len(whole) > 1 else 0.0
        return cls(len(whole), float(values.mean()), float(deviation), float(slack))


def _pooled(families: list[_Seeds]) -> tuple[float, int]:
    """The standard deviation within families, and its degrees of freedom.

    It is in units of the slack, so that a size is pooled in proportion to itself.
    """
    freedom = sum(each.number - 1 for each in families)
    squares = sum((each.number - 1) * (each.deviation / each.slack) ** 2 for each in families)
    return (np.sqrt(squares / freedom) if freedom else 0.0), freedom


def worst_quantity(table: pd.DataFrame) -> str:
    """Words for the row of a comparison that is furthest from agreeing."""
    measure, place = table["excess"].idxmax()
    row = table.loc[measure, place]
    where = f" at {place}" if place else ""
    return f"{measure}{where}: {row.found:.4g}, for {row.expected:.4g} ± {row.tolerance:.2g}"
