"""Parses whole lines of labelled text: libsvm's sparse form, and the dense form of SimpleData."""

import numpy as np

include "intrinsics.pxi"
include "decimals.pxi"

from libc.string cimport strncmp

cdef enum Fault:
    NONE, LABEL, PAIR, RANGE, VALUE, WIDTH

FAULT_NAMES = [None, "label", "pair", "range", "value", "width"]


class BadLine(Exception):
    """Its arguments are the kind of fault, the line (from 0) and the position of the field in the text."""


cdef struct Parser:
    const char* at  # after a fault, the field that has it
    const char* end
    uint64_t rows
    int64_t width  # 0: index:value pairs
    int64_t line, samples, count
    bint all_ones
    double* labels
    int64_t* lines
    int64_t* offsets
    int64_t* ids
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


cdef inline Fault parse_pairs(Parser* parser) noexcept nogil:
    cdef const char* field = parser.at
    cdef const char* at
    cdef int64_t* ids = parser.ids
    cdef float* values = parser.values
    cdef int64_t count = parser.count
    cdef uint64_t index, rows = parser.rows
    cdef Fault fault = NONE
    if field[0] == c'q' and strncmp(field, "qid:", 4) == 0:
        while not kind(field):
            field += 1
        field = skip_blanks(field)
    while kind(field) != LINE_END:
        at = read_whole(field, parser.end, &index)
        if at[0] != c':' or at == field:
            fault = PAIR
            break
        if index >= rows or at - field > MANTISSA_DIGITS:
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


cdef Fault parse_lines(Parser* parser) noexcept nogil:
    cdef const char* at
    cdef double label
    cdef Fault fault
    parser.offsets[0] = 0
    while parser.at < parser.end:
        parser.at = skip_blanks(parser.at)
        if kind(parser.at) != LINE_END:
            at = read_double(parser.at, &label)
            if at == NULL or not kind(at) or fabs(label) > FLT_MAX:
                return LABEL
            parser.at = skip_blanks(at)
            fault = parse_values(parser) if parser.width else parse_pairs(parser)
            if fault != NONE:
                return fault
            parser.labels[parser.samples] = label
            parser.lines[parser.samples] = parser.line
            parser.samples += 1
            parser.offsets[parser.samples] = parser.count
        at = parser.at
        if at[0] == 0 and at < parser.end:
            return VALUE
        while at < parser.end and at[0] != c'\n' and at[0] != c'\r':  # a comment
            at += 1
        parser.at = at + 1 + (at[0] == c'\r' and at[1] == c'\n')
        parser.line += 1
    return NONE


cdef bint all_ones(const float* values, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if values[i] != 1:
            return False
    return True


def parse(bytes text not None, uint64_t rows=0, int64_t width=0):
    """Returns (labels, each sample's line from 0, offsets, ids, values, the number of lines).

    With a `width`, lines hold that many plain values and there are no ids. Without, they hold pairs whose
    indices are below `rows`, and `values` is None if all are 1.
    """
    # A label or a value takes at least two bytes with its separator, and a pair four.
    cdef Py_ssize_t most = len(text) // 2 + 2
    cdef double[::1] labels = np.empty(most, np.float64)
    cdef int64_t[::1] lines = np.empty(most, np.int64)
    cdef int64_t[::1] offsets = np.empty(most, np.int64)
    cdef int64_t[::1] ids = np.empty(most // 2, np.int64)
    cdef float[::1] values = np.empty(most, np.float32)
    cdef const char* start = text
    cdef Parser parser = Parser(
        start, start + len(text), rows, width, 0, 0, 0, False, &labels[0], &lines[0], &offsets[0], &ids[0], &values[0]
    )
    cdef Fault fault
    with nogil:
        fault = parse_lines(&parser)
        parser.all_ones = not width and all_ones(parser.values, parser.count)
    if fault != NONE:
        raise BadLine(FAULT_NAMES[<int>fault], parser.line, parser.at - start)
    return (
        np.array(labels[: parser.samples]),
        np.array(lines[: parser.samples]),
        np.array(offsets[: parser.samples + 1]),
        None if width else np.array(ids[: parser.count]),
        None if parser.all_ones else np.array(values[: parser.count]),
        parser.line,
    )
