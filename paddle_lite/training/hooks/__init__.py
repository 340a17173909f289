"""The special work of SINGA's and Bösen's jobs. The loop and the start of a run know only these names."""

from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.training.hooks.counted_steps import CountedSteps
from paddle_lite.training.hooks.output_files import OutputFiles
from paddle_lite.training.hooks.reports import Reporter
from paddle_lite.training.loop import Hook
from paddle_lite.training.start.resume import CountedPasses
from paddle_lite.training.step import TrainingStep


def counting_of(job: Job) -> CountedPasses:
    """Whether the job's run is counted in passes or in steps, which decides where it starts and ends."""
    return CountedSteps(job, job.steps) if job.steps else CountedPasses()


def hooks_of(step: TrainingStep, leads: bool) -> list[Hook]:
    """The hooks that the step's job asks for, in the order of calling. Only trainer 0 `leads`."""
    job = step.job
    hooks: list[Hook] = [Reporter(report, step) for report in job.reports] if leads else []
    if job.steps:
        hooks.append(CountedSteps(job, job.steps))
    if job.output_files and leads:
        hooks.append(OutputFiles())
    return hooks


def check_early_stopping(job: Job) -> None:
    """Refuses a job whose hooks would write the last model, where the user expects the best."""
    if job.output_files or job.steps:
        raise ConfigError(
            "--early_stopping chooses the best pass, but this job writes the last; leave it out"
        )
