"""Run the stored measurements again, after saying how long that will take."""

import sys
from collections.abc import Sequence

import torch

from sepnb._hardware import fast_dtype, find_devices
from sepnb.study.cards import default_jobs
from sepnb.study.measurements import MEASUREMENTS, Measurement, Options
from sepnb.study.protocol import PROFILES


def select(names: Sequence[str] | None) -> list[Measurement]:
    """The measurements with these names, or in these folders of ``data/``. None means all."""
    known = {name: {name, name.partition("/")[0]} for name in MEASUREMENTS}
    if unknown := set(names or ()).difference(*known.values()):
        raise ValueError(f"{min(unknown)!r} is not a measurement: {', '.join(MEASUREMENTS)}")
    return [m for name, m in MEASUREMENTS.items() if names is None or known[name] & set(names)]


def estimate(measurements: Sequence[Measurement], options: Options) -> str:
    """What is left to run, and the time that its stored twins took."""
    devices = find_devices(options.device)
    jobs = options.jobs or default_jobs(devices, PROFILES["paper"])
    lines, minutes = [f"{'measurement':26}files left  processor minutes"], 0.0
    for each in measurements:
        done = each.rerun()
        left = [o for f, o in each.stored().items() if f not in done and o.seed < options.trials]
        cost = sum(outcome.seconds for outcome in left) / 60
        minutes += cost / max(1, min(jobs, len(left)) if each.parallel else 1)
        lines.append(f"{each.name:26}{len(left):10}{cost:19.0f}")
    total = f"About {minutes:.0f} minutes, {jobs} at a time, at the speed of the stored runs."
    if devices[0].type != "cpu":
        total += " On this GPU all but the pixel pairs should take far less."
    elif fast_dtype(devices[0]) == torch.float32:
        total += " This processor computes in float32, so allow two to three times as long."
    return "\n".join([*lines, total])


def reproduce(measurements: Sequence[Measurement], options: Options) -> list[str]:
    """Run what is missing. One failure does not stop the others: their names are returned."""
    failed = []
    for each in measurements:
        try:
            each.run(each.folder, options)
        except (ValueError, OSError, RuntimeError) as error:
            print(f"{each.name} failed: {error}", file=sys.stderr)
            failed.append(each.name)
    return failed
