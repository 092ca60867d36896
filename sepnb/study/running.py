"""The CNN study as work for the runner: every seed of every network."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sepnb._hardware import Device, check_device_name, find_devices
from sepnb.results.storage import record_files, write_whole
from sepnb.results.tables import network_label
from sepnb.results.trials import Trial, conditions, differences, load_trials
from sepnb.study.cards import default_jobs, least_busy
from sepnb.study.networks import NETWORKS, Builder, Network, choose_networks
from sepnb.study.protocol import DEPTHS, MAX_TRIALS, Protocol
from sepnb.study.runner import Work, run
from sepnb.study.trial import Setup, conduct, inspect_network
from sepnb.study.weights import weights_path

Folder = str | os.PathLike[str]


def run_study(
    protocol: Protocol,
    out: Folder,
    *,
    trials: int = 3,
    depths: Sequence[int] = DEPTHS,
    networks: Mapping[str, Builder] | Iterable[str] | None = None,
    data: tuple[tuple[Any, Any], tuple[Any, Any]] | None = None,
    cifar: Folder | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    precision: str | None = None,
    progress: bool = True,
) -> list[Trial]:
    """Run seeds 0 to ``trials - 1`` of each network, and return those trials.

    Each trial is written to `out` as it finishes, and those already there are not run again. A
    trial uses one thread, so its result does not depend on the number of workers. Seed 0 also
    leaves its weights, for `load_network`.

    Parameters
    ----------
    protocol, out
        What to run, and a folder that holds no other protocol's trials.
    trials, depths
        The number of seeds, at most 10,000, and the networks' numbers of convolutions.
    networks
        In place of `depths`: names from `NETWORKS`, or a dictionary of your own functions
        ``build(shape, classes)``. Each returns a new module that gives class scores for samples of
        that shape. Every step of it but the last is probed.
    data
        In place of the protocol's data: ``(train, test)``, each ``(X, y)``. Samples have their
        channels first, and each channel is standardised. They are not mirrored.
    cifar
        Where CIFAR-10 is, on every worker. See `sepnb.datasets.cifar.load_cifar10`.
    jobs
        Local worker processes. The default is eight for each CUDA card, or four without one, as
        far as the cores and the memory allow.
    scheduler
        The address of a Dask scheduler, whose workers then run the trials.
    device
        ``"cpu"``, ``"mps"``, ``"cuda"`` for every card, or one such as ``"cuda:1"``. The default
        is ``SEPNB_DEVICE``, or else the first of CUDA, MPS and the CPU that can run a kernel.
    precision
        ``"float32"`` or ``"bfloat16"``. The default is ``SEPNB_PRECISION``, or else bfloat16 on a
        device that has instructions for it.
    progress
        Show a progress bar with the time left.
    """
    if trials < 1 or (jobs is not None and jobs < 1):
        raise ValueError(f"trials and jobs must be at least 1, got {trials} and {jobs}")
    if trials > MAX_TRIALS:
        raise ValueError(f"trials must be at most {MAX_TRIALS:,}, got {trials:,}")
    if jobs and scheduler:
        raise ValueError("give jobs or scheduler, not both")
    if networks is None:
        networks = [f"cnn{depth}" for depth in sorted(set(depths))]
        if not networks or set(networks) - set(NETWORKS):
            raise ValueError(f"depths must be among {DEPTHS}, got {tuple(depths)}")
    elif tuple(depths) != DEPTHS:
        raise ValueError("give depths or networks, not both")
    entries = choose_networks(networks)
    if device := device or os.environ.get("SEPNB_DEVICE"):
        check_device_name(device) if scheduler else find_devices(device)
    setup = Setup.of(protocol, cifar, precision, data)
    wanted = conditions(setup.protocol.to_dict(), setup.recipe_record, setup.data.digest)
    designs = {name: inspect_network(setup, name, entry).digest for name, entry in entries.items()}
    # The table's networks are known by name, as another torch may print their modules otherwise.
    designs = {name: digest for name, digest in designs.items() if name not in NETWORKS}

    def finished(folder: Path) -> set[tuple[str, int]]:
        stored = load_trials(folder) if record_files(folder) else []
        if stored and (changed := differences(stored[0].conditions(), wanted)):
            raise ValueError(
                f"{folder} holds trials of another protocol ({'; '.join(changed.values())}). "
                "Use another folder."
            )
        for trial in stored:
            if designs.get(trial.network, trial.architecture) != trial.architecture:
                raise ValueError(
                    f"{folder} holds trials of another network called {trial.network!r}. Use "
                    "another name or folder."
                )
        return {(trial.network, trial.seed) for trial in stored}

    work = Work(
        name=protocol.name,
        unit="trial",
        identity=(wanted, designs),
        keys=[(name, seed) for seed in range(trials) for name in entries],
        finished=finished,
        compute=partial(_compute, setup, entries, device),
        save=_save,
    )
    jobs = jobs or (1 if scheduler else default_jobs(find_devices(device), protocol))
    run(work, Path(out), jobs=jobs, scheduler=scheduler, progress=progress)
    return [t for t in load_trials(out) if t.network in entries and t.seed < trials]


def _compute(
    setup: Setup,
    entries: Mapping[str, Network],
    device: Device | None,
    key: tuple[str, int],
    progress: bool,
) -> tuple[Trial, bytes | None]:
    name, seed = key
    with least_busy(find_devices(device)) as chosen:
        return conduct(setup, name, entries[name], seed, chosen, progress)


def _save(record: tuple[Trial, bytes | None], folder: Path) -> str:
    trial, weights = record
    if weights:  # first, as it is the trial's file that marks the job as done
        write_whole(weights_path(folder, trial.network), weights)
    trial.save(folder)
    return f"{network_label(trial.network)}, seed {trial.seed}: {trial.accuracy:.1%}"
