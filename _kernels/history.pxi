# What any run of idle steps does to a row, in constant time.
#
# With g = 0 a step is a linear map of the weight w and a velocity p, and maps compose. Steps are kept in
# blocks. Each step has the product from it to the end of its block, and each closed block the product from
# its end to the open one, so any gap is three factors, and no product is ever inverted.

cdef enum:
    BLOCK = 128
    REMEMBERED_GAPS = 2048


cdef struct Span:
    double ww, wp, pw, pp  # w ← ww·w + wp·p and p ← pw·w + pp·p
    double wq, qq  # the same for a velocity that decays as m does: Adam's, where ε outweighs √v
    double memory  # ρ^k or β2^k
    double rate_sum
    double peak  # the largest ratio of a step's push to its η


cdef struct History:
    Span* spans  # spans[s] starts after step s
    Span* between  # one for each closed block
    Step* steps  # steps[s] is the one that follows step s
    int64_t base  # the steps before these records begin
    uint32_t now  # and since


cdef struct Gap:
    # A span up to now, as the loops want it.
    float decay, reach, pull  # see `coast_against_l1`
    float pw, pp, momentum, memory, epsilon, rate_sum, last_rate, escape


cdef struct GapCache:
    uint32_t clocks[REMEMBERED_GAPS]
    Gap gaps[REMEMBERED_GAPS]


cdef inline Span empty_span() noexcept nogil:
    return Span(1, 0, 0, 1, 0, 1, 1, 0, 0)


cdef inline Span compose(Span first, Span then) noexcept nogil:
    return Span(then.ww * first.ww + then.wp * first.pw, then.ww * first.wp + then.wp * first.pp,
                then.pw * first.ww + then.pp * first.pw, then.pw * first.wp + then.pp * first.pp,
                then.ww * first.wq + then.wq * first.qq, then.qq * first.qq,
                then.memory * first.memory, then.rate_sum + first.rate_sum, max(first.peak, first.pp * then.peak))


cdef double velocity_decay(const Settings* s) noexcept nogil:
    if s.momentum == 0:
        return 0
    if s.rule == ADAM:
        return s.momentum / sqrt(s.memory)
    return s.momentum / s.memory if s.rule == ADAMAX else s.momentum


cdef Step step_of(const Settings* s, double rate, int64_t number) noexcept nogil:
    cdef double size = rate, push = s.momentum * (s.momentum if s.nesterov else 1)
    if s.rule == ADAM or s.rule == ADAMAX:
        size *= (sqrt(1 - pow(s.memory, number)) if s.rule == ADAM else 1) / (1 - pow(s.momentum, number))
        push = size * velocity_decay(s)
    return Step(rate, size, 1 if number == 1 else 1 - s.memory, expm1(-s.l2 * rate), l1_pull(s, rate), push)


cdef Span idle_span(const Settings* s, const Step* step, double rate, bint coasts) noexcept nogil:
    cdef double kept = exp(-s.l2 * rate), drag = rate * s.in_step_l2
    cdef double push = step.push if coasts else 0
    if drag:  # these maps never die out, so float32's rounding of μ would add up
        push = s.momentum * (s.momentum if s.nesterov else 1)
    return Span(kept - drag * (1 + s.momentum if s.nesterov else 1), kept * push,
                -drag, velocity_decay(s) if coasts else 0,
                kept * step.size * s.momentum, s.momentum,
                s.memory, rate, push / max(rate, 1e-30))


cdef void restart_history(History* history, int64_t base) noexcept nogil:
    history.base, history.now = base, 0
    history.spans[0] = empty_span()


cdef void record_step(History* history, Step step, Span span) noexcept nogil:
    cdef uint32_t s, block = history.now // BLOCK
    history.steps[history.now] = step
    history.now += 1
    for s in range(block * BLOCK, history.now):
        history.spans[s] = compose(history.spans[s], span)
    history.spans[history.now] = empty_span()
    if history.now % BLOCK == 0:
        for s in range(block):
            history.between[s] = compose(history.between[s], history.spans[block * BLOCK])
        history.between[block] = empty_span()


cdef void work_out_gap(Gap* gap, const Settings* s, const History* history, uint32_t clock) noexcept nogil:
    cdef Span span = history.spans[clock]
    if clock // BLOCK < history.now // BLOCK:
        span = compose(compose(span, history.between[clock // BLOCK]), history.spans[history.now // BLOCK * BLOCK])
    # Adam moves by m·Σ α·β1^j / (√v·√β2^j + ε). This ε makes one term exact for both √v ≫ ε and √v ≪ ε.
    cdef double epsilon = s.epsilon * span.wp / span.wq if span.wp > 0 and span.wq > 0 else s.epsilon
    gap[0] = Gap(span.ww - 1, span.wp, l1_pull(s, span.rate_sum), span.pw, span.pp, span.qq, span.memory,
                 epsilon, span.rate_sum, history.steps[history.now - 1].rate, s.l1 / max(span.peak, 1e-30))


cdef inline void forget_gaps(GapCache* cache) noexcept nogil:
    memset(cache.clocks, 0xFF, sizeof(cache.clocks))


cdef inline const Gap* gap_since(GapCache* cache, const Settings* s, const History* history,
                                 uint32_t clock) noexcept nogil:
    cdef uint32_t slot = clock % REMEMBERED_GAPS
    if cache.clocks[slot] != clock:
        cache.clocks[slot] = clock
        work_out_gap(&cache.gaps[slot], s, history, clock)
    return &cache.gaps[slot]
