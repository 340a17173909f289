"""The settings that v1 accepted and ignored, and that take effect here."""

from paddle_lite.config.draft import Draft
from paddle_lite.job import Job
from paddle_lite.optim import Adagrad, Adam, Adamax, Schedule


def newly_applied(draft: Draft, job: Job) -> list[str]:
    """Those that the config sets. The old run would have been the same without them."""
    # v1 had a simpler updater for local jobs with no sparse parameter, which knew no clipping.
    has_sparse = any(note.startswith(("sparse_update", "sparse_remote_update")) for note in draft.ignored)
    is_simple = draft.arguments.get("local", "1") == "1" and not has_sparse
    found = []
    for optimizer in filter(None, (parameter.optimizer for parameter in job.parameters)):
        rule = type(optimizer).__name__
        if isinstance(optimizer, Adam | Adamax) and optimizer.l2 and not optimizer.l1:
            found.append(f"L2 with {rule}")
        if type(optimizer) in (Adagrad, Adam, Adamax) and optimizer.schedule != Schedule():
            found.append(f"the learning rate's schedule with {rule}")
        if is_simple and optimizer.clip:
            found.append("gradient clipping in a local job with no sparse_update")
    return list(dict.fromkeys(found))
