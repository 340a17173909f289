"""paddle-lite plot"""

from pathlib import Path

import click


@click.command()
@click.argument("runs", metavar="SAVE_DIR...", nargs=-1, required=True, type=Path)
@click.option(
    "--output", default="curves.png", type=Path, show_default=True, help="A .png, .svg or .pdf file."
)
@click.option("--metric", multiple=True, help="cost, or an evaluator's name. Repeatable. Default: all.")
def plot(runs: tuple[Path, ...], output: Path, metric: tuple[str, ...]) -> None:
    """Draw the learning curves of one or more runs.

    \b
    Example:
      paddle-lite plot adam-run adagrad-run --metric=auc --output=auc.png
    """
    from paddle_lite.serving.curves import draw_curves
    from paddle_lite.serving.figures import save_figure

    save_figure(draw_curves(runs, metric), output)
    click.echo(f"Wrote {output}", err=True)
