"""Parses whole lines of labelled text: libsvm's and libffm's sparse forms, and the dense form of SimpleData."""

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.string cimport strncmp

from text.counting cimport count_bytes
from text.decimals cimport MANTISSA_DIGITS, is_digit, read_double, read_float, read_whole
from text.xxh64 cimport xxh64

cdef enum Fault:
    NONE, LABEL, PAIR, RANGE, VALUE, WIDTH

FAULT_NAMES = [None, "label", "pair", "range", "value", "width"]


cdef struct Parser:
    const char* at  # after a fault, the field that has it
    const char* end
    uint64_t last_index
    int64_t width  # 0: index:value pairs
    bint fields, needs_label, keys_by_field
    int64_t line, samples, count
    bint all_ones
    uint64_t group_seed
    uint64_t* groups
    double* labels
    int64_t* lines
    int64_t* offsets
    int64_t* ids
    uint64_t* field_numbers
    float* values


cdef enum:
    BLANK = 1
    LINE_END = 2  # NUL is one, because it follows the text; `parse_lines` refuses any other

cdef uint8_t[256] BYTE_KINDS = [BLANK if b in b" \t" else LINE_END if b in b"\n\r#\0" else 0 for b in range(256)]


cdef inline uint8_t kind(const char* at) noexcept nogil:
    return BYTE_KINDS[<uint8_t>at[0]]


cdef inline const char* skip_blanks(const char* at) noexcept nogil:
    while kind(at) == BLANK:
        at += 1
    return at


cdef inline bint overflows(const char* digits, int64_t count) noexcept nogil:
    return count > 20 or strncmp(digits, "18446744073709551615", 20) > 0


cdef inline Fault parse_pairs(Parser* parser) noexcept nogil:
    cdef const char* field = parser.at
    cdef const char* at
    cdef int64_t* ids = parser.ids
    cdef float* values = parser.values
    cdef int64_t count = parser.count
    cdef const char* digits
    cdef uint64_t index, last_index = parser.last_index
    cdef uint64_t[2] pair
    cdef bint fields = parser.fields
    cdef Fault fault = NONE
    parser.groups[parser.samples] = 0
    if field[0] == c'q' and strncmp(field, "qid:", 4) == 0:
        at = field = field + 4
        while not kind(at):
            at += 1
        parser.groups[parser.samples] = xxh64(field, at - field, parser.group_seed)
        field = skip_blanks(at)
    while kind(field) != LINE_END:
        digits = field
        if fields:
            digits = read_whole(field, parser.end, &pair[0]) + 1
            if (digits - 1)[0] != c':' or digits == field + 1:
                fault = PAIR
                break
        at = read_whole(digits, parser.end, &index)
        if at[0] != c':' or at == digits:
            fault = PAIR
            break
        if index > last_index or (at - digits > MANTISSA_DIGITS and overflows(digits, at - digits)):
            fault = RANGE
            break
        if is_digit(at[1]) and kind(at + 2):  # most sparse data holds ones and small counts
            values[count] = at[1] - c'0'
            at += 2
        else:
            at = read_float(at + 1, values + count)
            if at == NULL or not kind(at):
                fault = VALUE
                break
        if fields:
            parser.field_numbers[count], pair[1] = pair[0], index
            if parser.keys_by_field:
                index = xxh64(<const char*>&pair[0], sizeof(pair), 0)
        ids[count] = index
        count += 1
        field = skip_blanks(at)
    parser.at = field
    parser.count = count
    return fault


cdef inline Fault parse_values(Parser* parser) noexcept nogil:
    cdef const char* at
    cdef int64_t first = parser.count
    while kind(parser.at) != LINE_END:
        at = read_float(parser.at, parser.values + parser.count)
        if at == NULL or not kind(at):
            return VALUE
        parser.count += 1
        parser.at = skip_blanks(at)
    return NONE if parser.count - first == parser.width else WIDTH


cdef inline void next_line(Parser* parser) noexcept nogil:
    cdef const char* at = parser.at
    while at < parser.end and at[0] != c'\n' and at[0] != c'\r':
        at += 1
    parser.at = at + 1 + (at[0] == c'\r' and at[1] == c'\n')
    parser.line += 1


cdef inline bint is_pair(const char* at) noexcept nogil:
    while not kind(at) and at[0] != c':':
        at += 1
    return at[0] == c':'


cdef Fault parse_lines(Parser* parser) noexcept nogil:
    """Goes on to the end of the text, or to a fault."""
    cdef const char* at
    cdef double label
    cdef Fault fault
    while parser.at < parser.end:
        parser.at = skip_blanks(parser.at)
        if parser.at[0] == 0 and parser.at < parser.end:
            return LABEL
        if kind(parser.at) != LINE_END:
            if not parser.needs_label and is_pair(parser.at):
                label = NAN
            else:
                at = read_double(parser.at, &label)
                if at == NULL or not kind(at) or fabs(label) > FLT_MAX:
                    return LABEL
                parser.at = skip_blanks(at)
            fault = parse_values(parser) if parser.width else parse_pairs(parser)
            if fault != NONE:
                return fault
            if parser.at[0] == 0 and parser.at < parser.end:
                return VALUE
            parser.labels[parser.samples] = label
            parser.lines[parser.samples] = parser.line
            parser.samples += 1
            parser.offsets[parser.samples] = parser.count
        next_line(parser)
    return NONE


cdef bint all_ones(const float* values, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if values[i] != 1:
            return False
    return True


def parse(bytes text not None, uint64_t last_index=0, int64_t width=0, bint fields=False, bint needs_label=True,
          bint keys_by_field=False):
    """Returns (labels, each sample's line from 0, offsets, ids, values, the number of lines, groups, fields, faults).

    With a `width`, lines hold that many plain values and there are no ids. Without, they hold pairs, or triples
    with `fields`, and `values` is None if all are 1. A label that is absent is NaN, and a group 0.
    With `keys_by_field`, an id is the hash of its field and its index.
    A bad line gives no sample, but a fault: (its kind, the line from 0, the position of the field in the text).
    """
    cdef const char* start = text
    cdef int64_t length = len(text), most, most_values
    with nogil:
        most = count_bytes(start, length, c'\n', c'\r') + 2
        most_values = 1 + (count_bytes(start, length, c' ', c'\t') if width else count_bytes(start, length, c':', c':'))
    cdef double[::1] labels = np.empty(most, np.float64)
    cdef int64_t[::1] lines = np.empty(most, np.int64)
    cdef int64_t[::1] groups = np.empty(most, np.int64)
    cdef int64_t[::1] offsets = np.empty(most, np.int64)
    cdef int64_t[::1] ids = np.empty(1 if width else most_values, np.int64)
    cdef uint64_t[::1] field_numbers = np.empty(most_values if fields else 1, np.uint64)
    cdef float[::1] values = np.empty(most_values, np.float32)
    cdef Parser parser = Parser(
        start, start + length, last_index, width, fields, needs_label, keys_by_field, 0, 0, 0, False, xxh64("qid", 3, 0),
        <uint64_t*>&groups[0], &labels[0], &lines[0], &offsets[0], &ids[0], &field_numbers[0], &values[0],
    )
    cdef Fault fault
    offsets[0] = 0
    faults = []
    while True:
        with nogil:
            fault = parse_lines(&parser)
            parser.all_ones = fault == NONE and not width and all_ones(parser.values, parser.count)
        if fault == NONE:
            break
        faults.append((FAULT_NAMES[<int>fault], parser.line, parser.at - start))
        parser.count = offsets[parser.samples]
        next_line(&parser)
    return (
        labels.base[: parser.samples],
        lines.base[: parser.samples],
        offsets.base[: parser.samples + 1],
        None if width else ids.base[: parser.count],
        None if parser.all_ones else values.base[: parser.count],
        parser.line,
        None if width else groups.base[: parser.samples],
        field_numbers.base[: parser.count] if fields else None,
        faults,
    )
