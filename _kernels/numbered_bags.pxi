# Bags whose ids are numbered, as `find_distinct` does. A matrix with one narrow row for each number stays in the
# cache, so these loops can go through the bags in order, and need neither prefetches nor grouping.

cdef enum:
    COMPACT = 16  # the widest such rows


cdef struct Numbered:
    BagList bags  # of which `ids` is not used
    const int32_t* numbers
    float* by_number
    float* by_bag
    Py_ssize_t width


cdef inline void pass_values(Numbered task, Py_ssize_t first, Py_ssize_t stop, bint backwards, const float* weights,
                             Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t bag, position, j
    cdef float of_bag[COMPACT]
    cdef float* row
    for bag in range(first, stop):
        for j in range(width):
            of_bag[j] = task.by_bag[bag * width + j] if backwards else f32(0)
        for position in range(bag_start(&task.bags, bag), bag_start(&task.bags, bag + 1)):
            row = task.by_number + task.numbers[position] * width
            if backwards:
                add_scaled(row, of_bag, weight_at(weights, position), width)
            else:
                add_scaled(of_bag, row, weight_at(weights, position), width)
        if not backwards:
            assign_scaled(task.by_bag + bag * width, of_bag, 1, width)


cdef inline void pass_at_width(Numbered task, Py_ssize_t first, Py_ssize_t stop, bint backwards) noexcept nogil:
    if task.width == 1 and not task.bags.weights:
        pass_values(task, first, stop, backwards, NULL, 1)
    elif task.width == 1:
        pass_values(task, first, stop, backwards, task.bags.weights, 1)
    elif task.width == 2:
        pass_values(task, first, stop, backwards, task.bags.weights, 2)
    elif task.width == 8:
        pass_values(task, first, stop, backwards, task.bags.weights, 8)
    elif task.width == COMPACT:
        pass_values(task, first, stop, backwards, task.bags.weights, COMPACT)
    else:
        pass_values(task, first, stop, backwards, task.bags.weights, task.width)


cdef void sum_by_number(Numbered task, Py_ssize_t distinct) noexcept nogil:
    memset(task.by_number, 0, 4 * distinct * task.width)
    pass_at_width(task, 0, task.bags.bag_count, True)


cdef void sum_by_bag(const void* given, int index, int count) noexcept nogil:
    cdef Numbered task = (<const Numbered*>given)[0]
    pass_at_width(task, first_bag(&task.bags, index, count), first_bag(&task.bags, index + 1, count), False)
