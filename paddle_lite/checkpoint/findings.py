"""What a saved model's config found in its data, for a job that goes on with that model."""

from pathlib import Path
from typing import Any

from paddle_lite.checkpoint.choice import read_chosen
from paddle_lite.checkpoint.manifest import read_manifest
from paddle_lite.errors import CheckpointError


def saved_findings(*places: Path) -> dict[str, Any]:
    """Those of the first checkpoint or save_dir that has a model. The job itself reports any damage."""
    for place in places:
        try:
            if manifest := read_chosen(place, lambda chosen: read_manifest(chosen.path)):
                return manifest.setup.job.findings
        except (CheckpointError, OSError):
            continue
    return {}
