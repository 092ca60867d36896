"""Re-run every stored measurement, and compare. Run it again to resume."""

import argparse

from sepnb.cli.run import add_cifar, add_device, add_jobs, mention_unusable_gpu


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="folders of data/, such as paper or controls"
    )
    parser.add_argument("--estimate", action="store_true", help="print the estimate and stop")
    add_cifar(parser)
    add_device(parser)
    add_jobs(parser)
    parser.epilog = "SEPNB_TRIALS sets the number of seeds (15), and SEPNB_RUNS the folder (runs)."


def run(args: argparse.Namespace) -> int:
    from sepnb.datasets.cifar import load_cifar10
    from sepnb.study.edition import seeds_wanted
    from sepnb.study.measurements import Options, compare_measurements
    from sepnb.study.reproduction import estimate, reproduce, select

    if args.jobs is not None and args.jobs < 1:
        raise ValueError(f"jobs must be at least 1, got {args.jobs}")
    chosen, options = select(args.only), Options(seeds_wanted(), args.cifar, args.jobs, args.device)
    mention_unusable_gpu(args.device)
    print(estimate(chosen, options), flush=True)
    if args.estimate:
        return 0
    load_cifar10(args.cifar)  # without it every measurement would fail, one by one
    failed = reproduce(chosen, options)
    table = compare_measurements().loc[[each.name for each in chosen]].drop(columns="minutes")
    print(table.round(2).to_string(na_rep=""))
    if failed:
        raise RuntimeError(f"{', '.join(failed)} did not finish. All that finished is kept.")
    return 0
