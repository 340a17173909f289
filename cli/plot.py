"""paddle-lite plot"""

from pathlib import Path

import click

from paddle_lite.errors import ConfigError


@click.command()
@click.argument("runs", metavar="SAVE_DIR...", nargs=-1, required=True, type=Path)
@click.option("--output", type=Path, help="A .png, .svg or .pdf file. Default: curves.png, filters.png...")
@click.option("--metric", multiple=True, help="cost, or an evaluator's name. Repeatable. Default: all.")
@click.option("--filters", is_flag=True, help="Draw the first layer's filters instead.")
@click.option(
    "--reconstructions", metavar="FILE", help="Draw what an autoencoder makes of these images instead."
)
def plot(
    runs: tuple[Path, ...],
    output: Path | None,
    metric: tuple[str, ...],
    filters: bool,
    reconstructions: str | None,
) -> None:
    """Draw the learning curves of one or more runs, or pictures from one model.

    It reads each metrics.jsonl, even while the run goes on, and draws a panel for each metric against the
    samples trained. For a model of square images, it can instead draw up to 144 filters, or a file's first 12
    images above their reconstructions. It needs matplotlib.

    \b
    Example:
      paddle-lite plot adam-run adagrad-run --metric=auc --output=auc.png
      paddle-lite plot models/rbm1 --filters
    """
    from paddle_lite.reports.curves import draw_curves
    from paddle_lite.reports.figures import save_figure
    from paddle_lite.reports.pictures import draw_filters, draw_reconstructions
    from paddle_lite.serving.saved import SavedModel

    if (filters or reconstructions) and (len(runs) > 1 or metric or (filters and reconstructions)):
        raise ConfigError("--filters and --reconstructions each take one model, and no option but --output")
    if filters:
        name, figure = "filters", draw_filters(SavedModel(runs[0]))
    elif reconstructions:
        name, figure = "reconstructions", draw_reconstructions(SavedModel(runs[0]), [reconstructions])
    else:
        name, figure = "curves", draw_curves(runs, metric)
    save_figure(figure, output := output or Path(f"{name}.png"))
    click.echo(f"Wrote {output}", err=True)
