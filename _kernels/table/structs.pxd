# A table, and a task on it, as the loops see them. None of these holds a Python object.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t

from common.bags cimport BagList
from portable.averages cimport WindowStarts
from portable.idle_steps cimport Gap, Span, Step
from portable.optimizer cimport Row, RowOffsets, Rule, Settings

cdef enum:
    BLOCK = 128  # steps; see catch_up.pxi
    REMEMBERED_GAPS = 2048


cdef struct History:
    Span* spans  # spans[s] starts after step s
    Span* between  # one for each closed block
    Step* steps  # steps[s] is the one that follows step s
    int64_t base  # the steps before these records begin
    uint32_t now  # the steps since then


cdef struct GapCache:
    uint32_t clocks[REMEMBERED_GAPS]
    Gap gaps[REMEMBERED_GAPS]


cdef struct Dynamics:
    Settings settings
    Rule rule
    History history


cdef struct Worker:
    # One thread's scratch memory.
    GapCache* gaps
    Row copy
    float* gradient
    float* velocity
    float* unsettled
    float* settled
    int32_t* places
    int32_t* marks


cdef struct Storage:
    uint8_t* rows
    Py_ssize_t height
    RowOffsets layout
    Dynamics dynamics
    bint catches_up  # whether idle steps change a row
    bint weights_move  # and its weights
    bint plain  # float32 with no average, and every gap has a closed form
    WindowStarts windows
    uint64_t rounding_key
    int64_t* keys  # of each row of a keyed table, or NULL
    uint64_t shard, shard_count


cdef struct Update:
    Step step
    int64_t number
    WindowStarts windows  # as they stand after this step
    uint64_t rounding_key


cdef struct Occurrence:
    int32_t bag
    float weight


cdef struct Part:
    const int64_t* rows
    const int32_t* starts  # row i has occurrences[starts[i]:starts[i + 1]]
    const Occurrence* occurrences  # followed by LOOKAHEAD harmless ones
    const float* sums  # in place of the two above, for narrow rows: their merged gradients
    void* memory
    Py_ssize_t distinct
    Py_ssize_t earlier  # distinct rows in the parts before this one


cdef struct Task:
    Storage table
    uint8_t* scratch
    float* values  # read or written, with a row for each bag or table row
    BagList bags  # for lookups
    bint averaged
    const Part* parts  # for updates
    Update update
    Py_ssize_t start, count  # for ranges of rows
