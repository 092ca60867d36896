"""Train and probe the CNNs. Run it again to resume."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

from sepnb.study.protocol import CONTROL_DEPTHS, CONTROLS, DEFAULT_TRIALS, DEPTHS, PROFILES


def add_cifar(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cifar",
        type=Path,
        metavar="DIR",
        help="CIFAR-10's folder or archive (default: SEPNB_CIFAR, or else download it)",
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        help="cpu, mps, cuda or cuda:N (default: SEPNB_DEVICE, or else a GPU if one works)",
    )


def mention_unusable_gpu(choice: str | None) -> None:
    """Say so if work that would have gone to a GPU goes to the CPU."""
    from sepnb._hardware import gpu_fault

    if not (choice or os.environ.get("SEPNB_DEVICE")) and (fault := gpu_fault()):
        print(f"Using the CPU: torch cannot use the GPU ({fault}).", file=sys.stderr)


def add_jobs(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="trials at once (default: 8 a CUDA card or else 4, if cores and memory allow)",
    )


def add_measurement_arguments(parser: argparse.ArgumentParser, default_out: str) -> None:
    """The arguments of a command that measures CIFAR-10 into one folder."""
    add_cifar(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(default_out),
        metavar="DIR",
        help="folder for the results (default: %(default)s)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile",
        choices=DEFAULT_TRIALS,
        default="quick",
        help="quick: shifted digits, offline (default); paper: all of CIFAR-10; "
        "controls: variations on part of CIFAR-10",
    )
    parser.add_argument(
        "--trials", type=int, metavar="N", help="seeds for each network (default: 3; paper: 15)"
    )
    parser.add_argument(
        "--depths",
        type=int,
        nargs="+",
        choices=DEPTHS,
        help="the networks, by their convolutions (default: all; controls: 4)",
    )
    parser.add_argument(
        "--width", type=int, default=16, metavar="W", help="first block's channels (default: 16)"
    )
    add_cifar(parser)
    add_device(parser)
    where = parser.add_mutually_exclusive_group()
    add_jobs(where)
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="folder for the trials (default: runs/PROFILE)"
    )


def run(args: argparse.Namespace) -> int:
    from sepnb.study import run_study

    if not args.scheduler:
        mention_unusable_gpu(args.device)
    out = args.out or Path("runs") / args.profile
    controls = args.profile == "controls"
    for protocol in CONTROLS.values() if controls else [PROFILES[args.profile]]:
        folder = out / protocol.name if controls else out
        trials = run_study(
            replace(protocol, width=args.width),
            folder,
            trials=DEFAULT_TRIALS[args.profile] if args.trials is None else args.trials,
            depths=args.depths or (CONTROL_DEPTHS if controls else DEPTHS),
            cifar=args.cifar,
            jobs=args.jobs,
            scheduler=args.scheduler,
            device=args.device,
        )
        print(f"{len(trials)} trials in {folder}")
    return 0
