"""paddle-lite export"""

from pathlib import Path

import click

from paddle_lite.training.flags import split_paths


@click.command()
@click.option("--model", required=True, type=Path, help="A checkpoint, or a save_dir for its best or newest.")
@click.option(
    "--output",
    default="model.npz",
    type=Path,
    show_default=True,
    help="FILE.npz, FILE.onnx, with --vectors FILE.parquet, or with --compact a new folder.",
)
@click.option("--parameter", multiple=True, help="For .npz: write only this parameter. Repeatable.")
@click.option("--layer", multiple=True, help="For .onnx: give this layer's output instead. Repeatable.")
@click.option(
    "--compact", is_flag=True, help="Write a model for predict, with no state and no rows of zeros."
)
@click.option("--float16", is_flag=True, help="With --compact: store the tables as float16.")
@click.option(
    "--vectors", type=click.Choice(["users", "items"]), help="Write a recommender's, with their ids."
)
@click.option("--data", multiple=True, metavar="PATHS", help="With --vectors: the users, or other items.")
def export(
    model: Path,
    output: Path,
    parameter: tuple[str, ...],
    layer: tuple[str, ...],
    compact: bool,
    float16: bool,
    vectors: str | None,
    data: tuple[str, ...],
) -> None:
    """Write a model as a NumPy archive, an ONNX graph or a compact model, or its vectors as Parquet.

    Rows stream from the checkpoint, and an older file is replaced only once the new one is whole.

    \b
    Examples:
      paddle-lite export --model=model --output=model.npz
      paddle-lite export --model=model --output=model.onnx
      paddle-lite export --model=model --output=small --compact --float16
      paddle-lite export --model=model --output=items.parquet --vectors=items
    """
    from paddle_lite.serving.export import export_model
    from paddle_lite.serving.saved import SavedModel

    saved = SavedModel(model)
    export_model(
        saved,
        output,
        parameter,
        layer,
        compact=compact,
        float16=float16,
        vectors=vectors,
        data=split_paths(data),
    )
    click.echo(f"Wrote {output} from {saved.path}", err=True)
