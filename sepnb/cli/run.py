"""Train and probe the CNNs. Run it again to resume."""

import argparse
import os
import shlex
import sys
from dataclasses import fields
from pathlib import Path
from subprocess import list2cmdline

from sepnb.study.protocol import DEFAULT_TRIALS, DEPTHS, Protocol, parse_settings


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
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--networks", nargs="+", metavar="NAME", help="the networks, such as cnn9")
    which.add_argument(
        "--depths",
        type=int,
        nargs="+",
        choices=DEPTHS,
        help="the networks, by their convolutions (default: all; controls: 4)",
    )
    parser.add_argument(
        "--width", type=int, metavar="W", help="first block's channels (default: 16)"
    )
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="FIELD=VALUE",
        help=f"change the protocol: {', '.join(field.name for field in fields(Protocol))}",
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
    from sepnb.study.profiles import report, run_profile

    if not args.scheduler:
        mention_unusable_gpu(args.device)
    out = args.out or Path("runs") / args.profile
    changes = ({} if args.width is None else {"width": args.width}) | parse_settings(args.set)
    keys = ("trials", "depths", "networks", "cifar", "jobs", "scheduler", "device")
    options = {key: getattr(args, key) for key in keys if getattr(args, key) is not None}
    print(report(run_profile(args.profile, out, changes, **options)))
    command = ["sepnb", "figures", str(Path("figures") / out.resolve().name), "--results", str(out)]
    print(f"\nTo draw them: {shlex.join(command) if os.name == 'posix' else list2cmdline(command)}")
    return 0
