# An optimizer's settings, and the parts of a row that its rule works on.

from libc.stdint cimport uint32_t


cdef struct Settings:
    # The fields of `Coefficients` and `IdleSteps` in paddle_lite.optim that each step's scalars come from.
    int kind
    bint nesterov
    double momentum, state_decay, epsilon, l1, l2, in_step_l2, velocity_decay


cdef struct Rule:
    # The same classes' fields as the loops over rows use them, in float32.
    int kind
    bint nesterov, has_velocity, has_b, state_decays, row_wise, shrinks_evenly, shrinks_by_rate, velocity_in_closed_form
    float momentum, one_minus_momentum, state_decay, one_minus_state_decay, epsilon, clip, l1, l2, in_step_l2
    float velocity_decay, replay_low, replay_high
    uint32_t replay_limit


cdef struct RowOffsets:
    # Byte offsets within a row. The weights come first, so 0 marks a part that is absent.
    Py_ssize_t m, a, b, sums, clock
    Py_ssize_t width, weights_size, stride, size  # `size` leaves out the padding
    bint half_weights, half_a


cdef struct Row:
    # The weights, and the slots that `Optimizer.state` names. A slot that the rule lacks must not be written.
    float* w
    float* m
    float* a
    float* b
