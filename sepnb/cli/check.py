"""Say how each pair of classes in a table can be separated, with proof."""

import argparse
import io
import shlex
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sepnb.check import TableCheck

_PLOTS = (".png", ".pdf", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``sepnb check``."""
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table, such as CSV, Excel or Parquet")
    add("--label", required=True, metavar="COLUMN", help="the column of classes")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    add("--columns", **names, help="the features (default: every other column)")
    add("--drop", **names, default=[], help="columns to leave out")
    add("--keep", **names, default=[], help="columns to use although they look like identifiers")
    add("--missing", choices=["refuse", "skip"], default="refuse", help="skip incomplete rows")
    names["nargs"] = "*"
    add("--encode", **names, help="expand categories: in these columns, or else in all text")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the one with the label)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--no-header", action="store_true", help="there is no header; columns are 1, 2, 3, ...")
    add("--json", action="store_true", help="print JSON, with the certificates")
    add("--plot", type=Path, metavar="OUT", help="draw the evidence as .png, .pdf or .svg")
    add("--save", type=Path, metavar="OUT", help="write the verdicts as .csv, .xlsx or .json")


def run(args: argparse.Namespace) -> int:
    """Check the table. The exit status is 0 whatever the verdicts are."""
    from sepnb.check import check_table
    from sepnb.check._export import announce, check_output
    from sepnb.check._reader import Refusal
    from sepnb.check._result import SUFFIXES, write_json

    outputs = ["--json"] if args.json else []
    for flag, out, suffixes in [("--plot", args.plot, _PLOTS), ("--save", args.save, SUFFIXES)]:
        if out:  # before the check, which may take minutes
            check_output(out, suffixes, args.file.expanduser())
            if not out.parent.is_dir():
                raise ValueError(f"{flag}: there is no folder {out.parent}.")
            outputs.append(f"{flag}={out}")
    try:
        result = check_table(
            args.file,
            args.label,
            columns=args.columns,
            drop=args.drop,
            keep=args.keep,
            sheet=args.sheet,
            decimal=args.decimal,
            header=not args.no_header,
            missing=args.missing,
            encode=args.encode is not None and (args.encode or True),
        )
    except Refusal as refusal:  # its command should write what this one was to write
        raise Refusal(f"{refusal} {shlex.join(outputs)}".rstrip()) from None
    if args.json:
        write_json(result, sys.stdout)
        for warning in result.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack a label's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        print(result)
    if args.save:
        result.save(args.save)
    if args.plot:
        announce(args.plot)
        _save_plot(result, args.plot)
    return 0


def _save_plot(result: "TableCheck", path: Path) -> None:
    import matplotlib.pyplot as plt

    from sepnb.plotting import use_style

    plt.switch_backend("agg")
    with plt.rc_context(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        use_style()
        figure = result.plot()
        figure.savefig(path)
    plt.close(figure)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"Warning: in the plot: {message}", file=sys.stderr)  # such as a missing glyph
