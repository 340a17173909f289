"""Every update rule, once, as functions of float32 scalars.

`tables.pyx` includes this file, so that dense, sparse and float16 loops all inline the same arithmetic. It
uses no pointers, structs or loops, so that `paddle_lite.gpu` can translate it too. The optimizers' docstrings
give the formulas. A name that ends in `_rest` is 1 minus its partner, worked out in float64.
"""

import cython

if not cython.compiled:
    from paddle_lite._kernels.intrinsics import absolute, f32, larger, root, smaller


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def clamp(value: cython.float, limit: cython.float) -> cython.float:
    return smaller(larger(value, -limit), limit)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def blend(old: cython.float, new: cython.float, keep: cython.float, keep_rest: cython.float) -> cython.float:
    return keep * old + keep_rest * new


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def momentum_step(
    w: cython.float, m: cython.float, descent: cython.float, momentum: cython.float, nesterov: cython.bint
) -> tuple[cython.float, cython.float]:
    """`descent` is η·r·g: the move that the rule would make with no velocity."""
    m = momentum * m - descent
    return w + (momentum * m - descent if nesterov else m), m


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def inverse_root(squares: cython.float, epsilon: cython.float) -> cython.float:
    """The rate r of Adagrad, and of the rules that decay its sum."""
    return f32(1) / root(squares + epsilon)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rowwise_rate(squares: cython.float, epsilon: cython.float) -> cython.float:
    return f32(1) / (root(squares) + epsilon)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def centred_rate(squares: cython.float, mean: cython.float, epsilon: cython.float) -> cython.float:
    # Rounding can make the variance negative.
    return inverse_root(larger(squares - mean * mean, f32(0)), epsilon)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def adadelta_step(
    squares: cython.float,
    moves: cython.float,
    g: cython.float,
    rho: cython.float,
    rho_rest: cython.float,
    epsilon: cython.float,
) -> tuple[cython.float, cython.float, cython.float]:
    """Returns r·g, then the new state."""
    squares = blend(squares, g * g, rho, rho_rest)
    scaled = root((moves + epsilon) / (squares + epsilon)) * g
    return scaled, squares, blend(moves, scaled * scaled, rho, rho_rest)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def adam_velocity(m: cython.float, v: cython.float, epsilon: cython.float) -> cython.float:
    return -m / (root(v) + epsilon)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def adamax_peak(u: cython.float, g: cython.float, beta2: cython.float) -> cython.float:
    return larger(absolute(g), beta2 * u)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def adamax_velocity(m: cython.float, u: cython.float) -> cython.float:
    return f32(0) if u == f32(0) else -m / u


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ftrl_step(
    w: cython.float, z: cython.float, n: cython.float, g: cython.float, rate: cython.float
) -> tuple[cython.float, cython.float]:
    grown: cython.float = n + g * g
    return z + g - w * (root(grown) - root(n)) / rate, grown


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ftrl_weight(
    z: cython.float, n: cython.float, rate: cython.float, l1: cython.float, l2: cython.float
) -> cython.float:
    return (clamp(z, l1) - z) * rate / (f32(1) + root(n) + l2 * rate)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ftrl_start(w: cython.float, rate: cython.float, l1: cython.float, l2: cython.float) -> cython.float:
    """The z for which `ftrl_weight` gives w while n is 0."""
    sign: cython.float = f32(1) if w > f32(0) else f32(-1) if w < f32(0) else f32(0)
    return -w * (f32(1) / rate + l2) - l1 * sign


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def pull_in(w: cython.float, pull: cython.float) -> cython.float:
    """Moves towards zero, and stops there."""
    return w - clamp(w, pull)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def shrink(w: cython.float, decay: cython.float, pull: cython.float) -> cython.float:
    """L2 scales by 1 + decay, then L1 pulls.

    `decay` comes without the 1, beside which float32 would lose most of it.
    """
    return pull_in(w + w * decay, pull)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def exp_decay(x: cython.float) -> cython.float:
    """expm1(−x) for x ≥ 0. Unlike libm's, it vectorises, and rounds alike everywhere."""
    y: cython.float = smaller(x, f32(18)) * f32(-1.0 / 32)
    tail: cython.float = f32(1.0 / 120) + y * (f32(1.0 / 720) + y * (f32(1.0 / 5040) + y * f32(1.0 / 40320)))
    y = y + y * y * (f32(0.5) + y * (f32(1.0 / 6) + y * (f32(1.0 / 24) + y * tail)))
    # Five doublings, by expm1(2y) = expm1(y)·(expm1(y) + 2).
    y = y * (y + f32(2))
    y = y * (y + f32(2))
    y = y * (y + f32(2))
    y = y * (y + f32(2))
    return y * (y + f32(2))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def penalty_flow(
    squares: cython.float, rate: cython.float, rate_sum: cython.float, l1: cython.float, l2: cython.float
) -> tuple[cython.float, cython.float]:
    """The `decay` and `pull` of an Adagrad rule over steps whose η add up to `rate_sum`."""
    span: cython.float = rate * rate_sum if squares > f32(0) else f32(0)
    if l2 == f32(0):
        return f32(0), span * l1
    decay: cython.float = exp_decay(span * l2)
    return decay, -decay * (l1 / l2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def coast(w: cython.float, velocity: cython.float, decay: cython.float, reach: cython.float) -> cython.float:
    """Where idle steps take a weight: a velocity of 1 carries it by `reach`, net of L2."""
    return w + (w * decay + velocity * reach)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def coast_against_l1(
    w: cython.float, velocity: cython.float, decay: cython.float, reach: cython.float, pull: cython.float
) -> cython.float:
    """The same under L1. It holds for a weight that does not change sides on the way."""
    moved: cython.float = coast(w, velocity, decay, reach)
    above: cython.float = larger(moved - pull, f32(0))
    below: cython.float = smaller(moved + pull, f32(0))
    return (above if w > f32(0) else f32(0)) + (below if w < f32(0) else f32(0))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def may_change_sides(
    w: cython.float,
    velocity: cython.float,
    decay: cython.float,
    reach: cython.float,
    pull: cython.float,
    escape: cython.float,
) -> cython.bint:
    """False if the weight cannot reach zero, or is too slow to leave it: `escape` is the speed needed."""
    inward: cython.float = smaller(velocity * reach if w > f32(0) else -velocity * reach, f32(0))
    closest: cython.float = absolute(w + w * decay) + inward - pull
    return (closest <= f32(0)) & (absolute(velocity) > escape)
