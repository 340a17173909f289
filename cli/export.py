"""paddle-lite export"""

from pathlib import Path

import click


@click.command()
@click.option("--model", required=True, type=Path, help="A checkpoint, or a save_dir for its best or newest.")
@click.option("--output", default="model.npz", type=Path, show_default=True, help="The .npz file to write.")
@click.option("--parameter", multiple=True, help="Write only this parameter. Repeatable.")
def export(model: Path, output: Path, parameter: tuple[str, ...]) -> None:
    """Write a model's weights and keys as a NumPy archive.

    Rows stream from the checkpoint, and an older file is replaced only once the new one is whole.

    \b
    Example:
      paddle-lite export --model=model --output=model.npz
    """
    from paddle_lite.serving.export import export_model
    from paddle_lite.serving.saved import SavedModel

    saved = SavedModel(model)
    export_model(saved, output, parameter)
    click.echo(f"Wrote {output} from {saved.path}", err=True)
