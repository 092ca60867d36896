"""Write the figures of the replication as PNG and PDF."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="folder for the figures")
    parser.add_argument(
        "--results",
        type=Path,
        metavar="DIR",
        help="draw what `sepnb run` wrote to DIR (default: the stored measurements)",
    )


def run(args: argparse.Namespace) -> int:
    import matplotlib.pyplot as plt

    from sepnb.plotting.figures import folder_figures, save_figures

    plt.switch_backend("agg")
    for path in save_figures(folder_figures(args.results), args.out):
        print(path, "and .pdf")
    return 0
