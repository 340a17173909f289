"""How one thread catches one weight up. `_kernels/portable/idle_steps.pxd` defines the terms.

The rules and their closed forms are those that the CPU runs. Only the replay differs from that of
`_kernels/table/catch_up.pxi`: a thread decides for its own weight when the closed form holds again.
"""

from typing import Any, NamedTuple

from paddle_lite._kernels.tables import HISTORY_BLOCK, REPLAYED_PER_CHECK
from paddle_lite.gpu.intrinsics import f32, local, smaller
from paddle_lite.gpu.portable import portable
from paddle_lite.records import record

Gap: Any = portable.Gap
Row: Any = portable.Row
Span: Any = portable.Span
Step: Any = portable.Step


class Records(NamedTuple):
    """What the GPU keeps of the steps since the last sweep."""

    gaps: Any  # a Gap for each clock up to `now`
    steps: Any  # steps[s] is the Step that follows step s
    base: Any  # the steps before these records begin
    now: Any  # the steps since then


def work_out_gaps(
    thread: Any, spans: Any, between: Any, records: Records, epsilon: Any, l1: Any, l2: Any
) -> None:
    """Composes the host's float64 spans for one clock, so that the kernels over rows need float32 alone."""
    span: Span = Span(*spans[thread])
    if thread // HISTORY_BLOCK < records.now // HISTORY_BLOCK:
        span = portable.compose(span, Span(*between[thread // HISTORY_BLOCK]))
        span = portable.compose(span, Span(*spans[records.now - records.now % HISTORY_BLOCK]))
    latest: Step = Step(*records.steps[records.now - 1])
    gap: Gap = portable.gap_from(span, epsilon, l1, l2, latest.rate)
    records.gaps[thread] = gap


@record
class CatchUp:
    """Works on a `Row` that is one column wide."""

    rule: Any
    moves_weights: bool

    def apply(self, row: Row, clock: Any, records: Records) -> None:
        if self.rule.replay_high:
            stop = smaller(records.now, clock + self.rule.replay_limit)
            low, high = self.rule.replay_low, self.rule.replay_high
            while clock < stop and portable.needs_replay(row.m, row.a, low, high, 1):
                self.rule.step_row(Step(*records.steps[clock]), row, local(f32(0), f32(0)), 1)
                clock += 1
        if clock == records.now:
            return
        gap: Gap = Gap(*records.gaps[clock])
        if self.rule.l1_meets_velocity():
            velocity = portable.velocity_at(self.rule.kind, row.m, row.a, 0, gap.epsilon)
            row.w[0] = self.weight_with_l1(row.w[0], velocity, clock, records)
        self.rule.idle_row(gap, row, self.moves_weights and not self.rule.l1_meets_velocity(), 1)

    def weight_with_l1(self, w: Any, velocity: Any, clock: Any, records: Records) -> Any:
        """Replays the velocity alone for as long as the weight may cross zero."""
        stop = smaller(records.now, clock + self.rule.replay_limit)
        while clock < stop and portable.may_change_sign(w, velocity, Gap(*records.gaps[clock])):
            for s in range(clock, smaller(stop, clock + REPLAYED_PER_CHECK)):
                w = portable.after_idle_step(w, velocity, Step(*records.steps[s]), True)
                velocity *= self.rule.velocity_decay
            clock = smaller(stop, clock + REPLAYED_PER_CHECK)
        return portable.after_gap_with_l1(w, velocity, Gap(*records.gaps[clock]))
