"""Write the figures of the replication as PNG and PDF."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sepnb.results import Trial

# The name of a figure, then the controls and the columns that it compares.
_COMPARISONS = {
    "budget": (("baseline", "fourfold-budget", "quarter-budget"), ("train", "test")),
    "width": (("baseline", "untrained", "projected"), ("train", "test")),
    "shuffled": (("baseline", "fourfold-budget", "projected"), ("train", "shuffled")),
    "pooling": (("baseline", "average-pool"), ("train", "test")),
    "optimiser": (("baseline", "sgd"), ("train", "test")),
}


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

    from sepnb.plotting import use_style

    plt.switch_backend("agg")
    with plt.rc_context():
        use_style()
        for name, figure in _figures(args.results):
            args.out.mkdir(parents=True, exist_ok=True)
            figure.savefig(args.out / f"{name}.png")
            figure.savefig(args.out / f"{name}.pdf", metadata={"CreationDate": None})
            plt.close(figure)
            print(args.out / f"{name}.png", "and .pdf")
    return 0


def _require_comparable(folder: Path | None, controls: Mapping[str, Sequence["Trial"]]) -> None:
    """Refuse subfolders that would give no figure, or a comparison of more than one change."""
    from sepnb.results.trials import difference, trial_files
    from sepnb.study import CONTROLS

    drawn = {
        name for names, _ in _COMPARISONS.values() if set(names) <= set(controls) for name in names
    }
    if folder and controls and not drawn and not trial_files(folder):
        raise ValueError(
            f"{folder} holds no trials itself, and no controls to compare. Name one run, such as "
            f"{folder / min(controls)}."
        )
    for name in sorted(drawn - {"baseline"}):
        baseline, usual = controls["baseline"][0], CONTROLS["baseline"].to_dict()
        varied = [key for key, value in CONTROLS[name].to_dict().items() if value != usual[key]]
        own = {key: controls[name][0].protocol.get(key) for key in varied}
        change = difference(controls[name][0], baseline.protocol | own, baseline.data_digest)
        if not change and controls[name][-1].depth != controls["baseline"][-1].depth:
            change = f"depth: {controls[name][-1].depth} against {controls['baseline'][-1].depth}"
        if change:
            raise ValueError(
                f"in {folder}, {name} differs from baseline in more than it controls for ({change})"
            )


def _figures(results: Path | None) -> Iterator[tuple[str, "Figure"]]:
    from sepnb.hebb import learning_curves
    from sepnb.plotting import study
    from sepnb.plotting.hebb import plot_learning_curves
    from sepnb.results import load_controls, load_trials
    from sepnb.results.trials import trial_files
    from sepnb.study.pixels import load_pixel_pairs

    controls = load_controls(results)
    _require_comparable(results, controls)
    trials = [] if results and controls and not trial_files(results) else load_trials(results)
    yield "figure1-hebb-risk", plot_learning_curves(learning_curves())
    if trials:
        deepest = [trial for trial in trials if trial.depth == trials[-1].depth]
        yield "figure2-changes", study.changes_figure(deepest)
        yield "figure3-changes", study.changes_figure(trials)
        yield "figure4-separability", study.separability_figure(trials)
    if trials and deepest[0].profile.scores is not None:
        yield "overview", study.overview_figure(trials)
    for trial in trials:
        if trial.profile.scores is not None:
            yield f"projections-{trial.depth}-layer", study.projections_figure(trial)
    if trials and trials[0].geometry:
        yield "distortion", study.distortion_figure(trials)
        yield "few-shot", study.few_shot_figure(trials)
    for name, (names, columns) in _COMPARISONS.items():
        if set(names) <= set(controls):
            yield f"control-{name}", study.controls_figure(controls, names, columns)
    if results is None:
        yield "pixel-pairs", study.pairs_figure(load_pixel_pairs())
