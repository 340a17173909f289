# The operations of `SelectedRows.update_tensor`, in the order of their names in `SCATTER_OPERATIONS`.

cdef enum:
    ASSIGN, ADD, SUB, SUB_BY, MUL, DIV, DIV_BY


cdef inline float combine(int operation, float target, float source) noexcept nogil:
    if operation == ADD:
        return target + source
    if operation == SUB:
        return target - source
    if operation == SUB_BY:
        return source - target
    if operation == MUL:
        return target * source
    if operation == DIV:
        return target / source
    return source / target if operation == DIV_BY else source
