"""What the steps since each clock do to a row.

The host keeps the float64 records, as for a CPU table. After each step one thread for each clock composes
them, as `work_out_gap` in _kernels/history.pxi does, so the kernels over rows need float32 alone.
"""

from typing import Any

from numpy import expm1

from paddle_lite._kernels.intrinsics import f32, f64, larger
from paddle_lite._kernels.tables import STEPS_PER_BLOCK

# The columns of the host's spans and steps, and of the gaps.
WW, WP, PW, PP, WQ, QQ, SPAN_MEMORY, SPAN_RATE_SUM, PEAK = range(9)
RATE, SIZE, FRESH, STEP_DECAY, STEP_PULL, PUSH = range(6)
DECAY, REACH, PULL, GAP_PW, GAP_PP, MOMENTUM, MEMORY, EPSILON, RATE_SUM, ESCAPE, GAP_COLUMNS = range(11)


def composed(
    ww: Any, wp: Any, pw: Any, pp: Any, wq: Any, qq: Any, memory: Any, rate_sum: Any, peak: Any, then: Any
) -> Any:
    return (
        then[WW] * ww + then[WP] * pw,
        then[WW] * wp + then[WP] * pp,
        then[PW] * ww + then[PP] * pw,
        then[PW] * wp + then[PP] * pp,
        then[WW] * wq + then[WQ] * qq,
        then[QQ] * qq,
        then[SPAN_MEMORY] * memory,
        then[SPAN_RATE_SUM] + rate_sum,
        larger(peak, pp * then[PEAK]),
    )


def work_out_gaps(
    thread: Any, spans: Any, between: Any, now: Any, epsilon: Any, l1: Any, l2: Any, gaps: Any
) -> None:
    span = spans[thread]
    ww, wp, pw, pp, wq, qq = span[WW], span[WP], span[PW], span[PP], span[WQ], span[QQ]
    memory, rate_sum, peak = span[SPAN_MEMORY], span[SPAN_RATE_SUM], span[PEAK]
    if thread // STEPS_PER_BLOCK < now // STEPS_PER_BLOCK:
        ww, wp, pw, pp, wq, qq, memory, rate_sum, peak = composed(
            ww, wp, pw, pp, wq, qq, memory, rate_sum, peak, between[thread // STEPS_PER_BLOCK]
        )
        ww, wp, pw, pp, wq, qq, memory, rate_sum, peak = composed(
            ww, wp, pw, pp, wq, qq, memory, rate_sum, peak, spans[now - now % STEPS_PER_BLOCK]
        )
    gap = gaps[thread]
    gap[DECAY] = f32(ww - 1)
    gap[REACH] = f32(wp)
    gap[PULL] = f32(l1 * (-expm1(-l2 * rate_sum) / l2 if l2 > 0 else rate_sum))
    gap[GAP_PW] = f32(pw)
    gap[GAP_PP] = f32(pp)
    gap[MOMENTUM] = f32(qq)
    gap[MEMORY] = f32(memory)
    gap[EPSILON] = f32(epsilon * wp / wq if wp > 0 and wq > 0 else epsilon)
    gap[RATE_SUM] = f32(rate_sum)
    gap[ESCAPE] = f32(l1 / larger(peak, f64(1e-30)))
