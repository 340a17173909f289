"""A step and a catch-up of one weight w with its state m, a and b.

The arithmetic is that of _kernels/rules.py. This file chooses among those functions for one element, as
_kernels/step.pxi and catch_up.pxi do for a row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from paddle_lite._kernels.intrinsics import f32, smaller
from paddle_lite._kernels.tables import STEPS_PER_ROUND
from paddle_lite.gpu import gaps
from paddle_lite.gpu.shared import rules


class Step(NamedTuple):
    rate: Any
    size: Any
    fresh: Any
    decay: Any
    pull: Any


class History(NamedTuple):
    gaps: Any  # a row for each clock up to `now`
    steps: Any  # steps[s] follows step s
    base: Any  # the steps before these records begin
    now: Any  # and since


@dataclass(frozen=True)
class Rule:
    """The fields are those of `Kernel.dynamics`."""

    kind: str
    nesterov: bool
    has_velocity: bool
    shrinks_evenly: bool
    shrinks_by_rate: bool
    coasts: bool
    moves_weights: bool
    window: int
    momentum: Any
    momentum_rest: Any
    memory: Any
    memory_rest: Any
    epsilon: Any
    clip: Any
    l1: Any
    l2: Any
    in_step_l2: Any
    slowing: Any
    replay_low: Any
    replay_high: Any

    def clipped(self, g: Any) -> Any:
        if self.clip:
            return rules.clamp(g, self.clip)
        return g

    def velocity(self, m: Any, a: Any, epsilon: Any) -> Any:
        if self.kind == "adam":
            return rules.adam_velocity(m, a, epsilon)
        if self.kind == "adamax":
            return rules.adamax_velocity(m, a)
        return m

    def shrunk_by_rate(self, w: Any, a: Any, rate_sum: Any) -> Any:
        if self.kind == "rowwise_adagrad":
            rate = rules.rowwise_rate(a, self.epsilon)
        else:
            rate = rules.inverse_root(a, self.epsilon)
        decay, pull = rules.penalty_flow(a, rate, rate_sum, self.l1, self.l2)
        return rules.shrink(w, decay, pull)

    def descended(self, w: Any, m: Any, a: Any, b: Any, g: Any, step: Step) -> Any:
        """The rules that scale g by a rate r. Row-wise Adagrad's `a` has already grown."""
        rate = step.rate
        if self.kind == "adagrad":
            a += g * g
            g *= rules.inverse_root(a, self.epsilon)
        elif self.kind == "rowwise_adagrad":
            rate *= rules.rowwise_rate(a, self.epsilon)
        elif self.kind == "decayed_adagrad":
            a = rules.blend(a, g * g, self.memory, step.fresh)
            g *= rules.inverse_root(a, self.epsilon)
        elif self.kind == "rmsprop":
            a = rules.blend(a, g * g, self.memory, step.fresh)
            b = rules.blend(b, g, self.memory, self.memory_rest)
            g *= rules.centred_rate(a, b, self.epsilon)
        elif self.kind == "adadelta":
            g, a, b = rules.adadelta_step(a, b, g, self.memory, self.memory_rest, self.epsilon)
        elif self.in_step_l2:
            g += self.in_step_l2 * w
        if self.has_velocity:
            w, m = rules.momentum_step(w, m, rate * g, self.momentum, self.nesterov)
        else:
            w -= rate * g
        return w, m, a, b

    def stepped(self, w: Any, m: Any, a: Any, b: Any, g: Any, step: Step) -> Any:
        """Clip, rule, shrink."""
        g = self.clipped(g)
        if self.kind == "adam" or self.kind == "adamax":
            m = rules.blend(m, g, self.momentum, self.momentum_rest)
            if self.kind == "adam":
                a = rules.blend(a, g * g, self.memory, self.memory_rest)
            else:
                a = rules.adamax_peak(a, g, self.memory)
            w += step.size * self.velocity(m, a, self.epsilon)
        elif self.kind == "ftrl":
            a, b = rules.ftrl_step(w, a, b, g, step.rate)
            w = rules.ftrl_weight(a, b, step.rate, self.l1, self.l2)
        else:
            w, m, a, b = self.descended(w, m, a, b, g, step)
        if self.shrinks_evenly:
            w = rules.shrink(w, step.decay, step.pull)
        elif self.shrinks_by_rate:
            w = self.shrunk_by_rate(w, a, step.rate)
        return w, m, a, b

    def stepped_idly(self, w: Any, m: Any, a: Any, b: Any, record: Any) -> Any:
        rate, size, fresh = record[gaps.RATE], record[gaps.SIZE], record[gaps.FRESH]
        decay, pull = record[gaps.STEP_DECAY], record[gaps.STEP_PULL]
        return self.stepped(w, m, a, b, f32(0), Step(rate, size, fresh, decay, pull))

    def may_change_sides(self, w: Any, velocity: Any, gap: Any) -> Any:
        decay, reach, pull = gap[gaps.DECAY], gap[gaps.REACH], gap[gaps.PULL]
        return rules.may_change_sides(w, velocity, decay, reach, pull, gap[gaps.ESCAPE])

    def coasted_against_l1(self, w: Any, velocity: Any, clock: Any, history: History) -> Any:
        """Replays the velocity alone for as long as the weight may cross zero."""
        stop = smaller(history.now, clock + self.window)
        while clock < stop and self.may_change_sides(w, velocity, history.gaps[clock]):
            for s in range(clock, smaller(stop, clock + STEPS_PER_ROUND)):
                w += velocity * history.steps[s][gaps.PUSH]
                w = rules.shrink(w, history.steps[s][gaps.STEP_DECAY], history.steps[s][gaps.STEP_PULL])
                velocity *= self.slowing
            clock = smaller(stop, clock + STEPS_PER_ROUND)
        gap = history.gaps[clock]
        return rules.coast_against_l1(w, velocity, gap[gaps.DECAY], gap[gaps.REACH], gap[gaps.PULL])

    def idle_weight(self, w: Any, m: Any, a: Any, b: Any, clock: Any, history: History) -> Any:
        gap = history.gaps[clock]
        if self.coasts and self.l1:
            w = self.coasted_against_l1(w, self.velocity(m, a, gap[gaps.EPSILON]), clock, history)
        elif self.coasts:
            w = rules.coast(w, self.velocity(m, a, gap[gaps.EPSILON]), gap[gaps.DECAY], gap[gaps.REACH])
        elif self.shrinks_by_rate:
            w = self.shrunk_by_rate(w, a, gap[gaps.RATE_SUM])
        elif self.kind == "ftrl":
            w = rules.ftrl_weight(a, b, history.steps[history.now - 1][gaps.RATE], self.l1, self.l2)
        elif self.moves_weights:
            w = rules.shrink(w, gap[gaps.DECAY], gap[gaps.PULL])
        return w

    def caught_up(self, w: Any, m: Any, a: Any, b: Any, clock: Any, history: History) -> Any:
        if self.replay_high:
            stop = smaller(history.now, clock + self.window)
            while clock < stop and m != 0 and a >= self.replay_low and a <= self.replay_high:
                w, m, a, b = self.stepped_idly(w, m, a, b, history.steps[clock])
                clock += 1
        if clock == history.now:
            return w, m, a, b
        gap = history.gaps[clock]
        moved = self.idle_weight(w, m, a, b, clock, history)
        if self.has_velocity and self.in_step_l2:  # which feeds the weight back into its velocity
            m = rules.blend(m, w, gap[gaps.GAP_PP], gap[gaps.GAP_PW])
        elif self.has_velocity:
            m *= gap[gaps.MOMENTUM]
        if self.memory_rest:
            a *= gap[gaps.MEMORY]
            b *= gap[gaps.MEMORY]
        return moved, m, a, b
