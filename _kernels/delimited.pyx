"""Finds the cells of delimited text."""

import numpy as np

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, memset

from text.counting cimport count_bytes

cdef enum:
    BAD_QUOTE = -1  # in place of a row's count of cells
    UNFINISHED = -2
    STRIDE = 1024


cdef struct Splitter:
    const char* text
    char* unquoted  # a copy of the text, in which doubled quotes are made single
    int64_t length, written  # the copy differs from the text only before `written`
    const char* separator
    int64_t separator_length
    const int32_t* mark  # the next position that may end a cell
    int64_t at, line
    int32_t* bounds
    int64_t cells


cdef int32_t[256][8] SET_BITS = [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)]
cdef uint8_t[256] BIT_COUNTS = [byte.bit_count() for byte in range(256)]


cdef void find_marks(const char* text, int64_t length, char separator, char quote, int32_t* marks) noexcept nogil:
    """Has no branch on the text, because where cells end cannot be predicted. `marks` needs 8 places to spare."""
    cdef uint8_t[STRIDE] flags
    cdef int32_t[8] found
    cdef int32_t stride, start, count, at, i
    cdef uint64_t word
    cdef char byte
    for stride in range((length + STRIDE - 1) // STRIDE):
        start = stride * STRIDE
        count = min(length - start, STRIDE)
        for i in range(count):
            byte = (text + start)[i]
            flags[i] = (byte == separator) | (byte == quote) | (byte == c'\n') | (byte == c'\r')
        memset(flags + count, 0, STRIDE - count)
        for at in range(0, count, 8):
            memcpy(&word, flags + at, 8)
            word = (word * 0x0102040810204080ULL) >> 56  # the eight flags, as the bits of a byte
            for i in range(8):
                found[i] = start + at + SET_BITS[word][i]
            memcpy(marks, found, sizeof(found))
            marks += BIT_COUNTS[word]
    marks[0] = length


cdef inline bint ends_line(Splitter* s, int64_t at) noexcept nogil:
    return s.text[at] == c'\n' or s.text[at] == c'\r' or at == s.length


cdef inline bint separates(Splitter* s, int64_t at) noexcept nogil:
    return 0 < s.separator_length <= s.length - at and memcmp(s.text + at, s.separator, s.separator_length) == 0


cdef inline bint is_blank(const char* text, int64_t begin, int64_t end) noexcept nogil:
    """From the end, so that many quotes in a cell do not each pass over the blanks at its start."""
    while begin < end and (text[end - 1] == c' ' or text[end - 1] == c'\t'):
        end -= 1
    return begin == end


cdef inline void move_to(Splitter* s, int64_t at) noexcept nogil:
    s.at = at
    while s.mark[0] < at:
        s.mark += 1


cdef inline void end_line(Splitter* s, int64_t at) noexcept nogil:
    if at < s.length:
        at += 1 + (s.text[at] == c'\r' and s.text[at + 1] == c'\n')
    move_to(s, at)
    s.line += 1


cdef inline void add_cell(Splitter* s, int64_t begin, int64_t end) noexcept nogil:
    s.bounds[2 * s.cells] = begin
    s.bounds[2 * s.cells + 1] = end
    s.cells += 1


cdef int64_t add_quoted_cell(Splitter* s, int64_t quote) noexcept nogil:
    """Returns the position of the separator or line end that follows, or a fault."""
    cdef int64_t at = quote + 1, end = at
    while s.text[at] != c'"' or s.text[at + 1] == c'"':
        if at == s.length:
            s.written = end
            return UNFINISHED
        s.line += s.text[at] == c'\n' or (s.text[at] == c'\r' and s.text[at + 1] != c'\n')
        s.unquoted[end] = s.text[at]
        end += 1
        at += 1 + (s.text[at] == c'"')
    s.unquoted[end] = c'"'  # ends a number
    s.written = end + 1
    add_cell(s, quote + 1, end)
    at += 1
    while s.text[at] == c' ' and not separates(s, at):
        at += 1
    return at if ends_line(s, at) or separates(s, at) else BAD_QUOTE


cdef inline void add_plain_cells(Splitter* s) noexcept nogil:
    """The common case, with its state in registers: cells that end at a separator of one byte."""
    cdef const int32_t* mark = s.mark
    cdef int32_t* bounds = s.bounds + 2 * s.cells
    cdef const char* text = s.text
    cdef char separator = s.separator[0]
    cdef int32_t at = s.at, end = mark[0]
    while text[end] == separator:
        bounds[0], bounds[1] = at, end
        bounds += 2
        mark += 1
        at, end = end + 1, mark[0]
    s.cells += mark - s.mark
    s.mark, s.at = mark, at


cdef inline int64_t add_row(Splitter* s) noexcept nogil:
    """Returns 0, or a fault."""
    cdef int64_t end
    while True:
        if s.separator_length == 1:
            add_plain_cells(s)
        end = s.mark[0]
        if ends_line(s, end) or separates(s, end):
            add_cell(s, s.at, end)
        elif s.text[end] == c'"' and is_blank(s.text, s.at, end):
            end = add_quoted_cell(s, end)
            if end < 0:
                return end
        else:
            s.mark += 1
            continue
        if ends_line(s, end):
            end_line(s, end)
            return 0
        move_to(s, end + s.separator_length)


def split(bytes text not None, bytes separator not None, bint quoting, bint last, bint blank_rows=False):
    """Returns (text, bounds, firsts, counts, lines, bytes used, lines used).

    Row r is on `lines[r]`, from 0, and has `counts[r]` cells, or -1 if its quotes are wrong. Its cell c is
    `text[begin:end]` for `begin, end = bounds[firsts[r] + c]`. Blank lines give no row, unless `blank_rows`.
    Unless this is the `last` text, a row whose quote is still open is left unused. An empty separator splits nothing.
    """
    cdef Splitter s
    if b"\0" in separator or b"\r" in separator or b"\n" in separator:  # these end the loops over a row
        raise ValueError(f"{separator!r} cannot be a separator")
    s.text, s.length = text, len(text)
    s.separator, s.separator_length = separator, len(separator)
    s.at = s.line = s.cells = s.written = 0
    quoting = quoting and memchr(s.text, c'"', s.length) != NULL
    cdef bytes unquoted = PyBytes_FromStringAndSize(NULL, s.length) if quoting else text
    s.unquoted = unquoted
    if quoting:
        memcpy(s.unquoted, s.text, s.length)
    cdef char first_byte = s.separator[0] if s.separator_length else c'\n'
    cdef int64_t most_rows, most_marks
    with nogil:
        most_rows = count_bytes(s.text, s.length, c'\n', c'\r') + 1
        most_marks = most_rows + count_bytes(s.text, s.length, first_byte, c'"')
    cdef int32_t[::1] marks = np.empty(most_marks + 8, np.int32)
    bounds = np.empty((most_marks, 2), np.int32)
    table = np.empty((most_rows, 3), np.int32)
    cdef int32_t[:, ::1] bounds_view = bounds, rows = table
    s.mark, s.bounds = &marks[0], &bounds_view[0, 0]
    cdef int64_t count = 0, begin, first, line, fault, end
    cdef const int32_t* mark
    with nogil:
        find_marks(s.text, s.length, first_byte, c'"' if quoting else c'\n', &marks[0])
        while s.at < s.length:
            begin, first, line, mark = s.at, s.cells, s.line, s.mark
            fault = add_row(&s)
            if fault:
                s.at, s.cells, s.line, s.mark = begin, first, line, mark
                if fault == UNFINISHED and not last:
                    break
                end = begin
                while not ends_line(&s, end):
                    end += 1
                memcpy(s.unquoted + begin, s.text + begin, max(s.written, begin) - begin)
                add_cell(&s, begin, end)
                end_line(&s, end)
            elif s.cells == first + 1 and not blank_rows and is_blank(s.text, begin, s.bounds[2 * first + 1]):
                s.cells = first
                continue
            rows[count, 0], rows[count, 1], rows[count, 2] = first, BAD_QUOTE if fault else s.cells - first, line
            count += 1
    firsts, counts, lines = np.array(table[:count].T, np.int64, order="C")
    return unquoted, bounds[: s.cells], firsts, counts, lines, s.at, s.line
