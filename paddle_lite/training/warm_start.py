"""What a job reads differently from the model whose weights it starts with."""

from dataclasses import fields

from paddle_lite.columns import Feature, columns_of
from paddle_lite.data.labels import shown
from paddle_lite.training.checkpoint.manifest import Setup
from paddle_lite.training.log import Log


def log_changes(saved: Setup, setup: Setup, log: Log) -> None:
    """A key holds its column's name and nothing else of the declaration, so a changed one reuses rows."""
    before = [feature for columns in columns_of(saved.job).values() for feature in columns.features]
    now = [feature for columns in columns_of(setup.job).values() for feature in columns.features]
    for new in dict.fromkeys(feature for feature in now if feature not in before):
        if old := next((feature for feature in before if feature.title == new.title), None):
            log.warning(
                f"Feature {new.title!r} was {_declaration(old)}, and is now {_declaration(new)}. Keys that "
                "the two share start from rows that were trained for the old meaning"
            )
    known, classes = saved.classes or [], setup.classes or []
    if known and (added := classes[len(known) :]):
        log.info(f"Classes that are new to the model: {', '.join(map(shown, added))}")


def _declaration(feature: Feature) -> str:
    if feature.parts:
        return f"crossed({', '.join(map(_declaration, feature.parts))})"
    settings = {field.name: getattr(feature, field.name) for field in fields(feature)}
    kind, column = settings.pop("kind"), settings.pop("column")
    keywords = "".join(f", {name}={value!r}" for name, value in settings.items() if value)
    return f"{kind}({column!r}{keywords})"
