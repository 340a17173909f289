"""Writes Arrow's columns as cells of text, in one pass. Each value has the text that Arrow would give it."""

import numpy as np

cimport cython
from cpython.bytes cimport PyBytes_AsString
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport fabs, isnan, rint
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t, uintptr_t
from libc.string cimport memcpy

from text.decimals cimport POWERS_OF_TEN

cdef enum Kind:
    TEXT, CODES, VIEWS, WHOLE, REAL

cdef enum:
    TILE_ROWS = 64  # Their bounds stay in the first cache while each column is written in turn.
    NUMBER_BYTES = 21
    SHORT_TEXT = 64
    SLACK = 16  # Short values are copied in one move of this many bytes.
    SMALL = 1000  # The text of whole numbers below this is looked up.
    LONGEST_INLINE = 12  # of a view


cdef struct View:
    int32_t length, prefix, buffer, offset


cdef struct Column:
    Kind kind
    const uint8_t* valid  # a bit for each value, or NULL
    int64_t first_bit
    const void* values  # from the first row on: offsets, codes, views or numbers
    const int64_t* offsets  # of the texts that `data` holds
    uint64_t text_count
    int64_t most_bytes  # of any cell, if that is known to be little; otherwise -1
    const char* data
    const char* data_end
    const uintptr_t* buffers  # of views
    int decimals  # the most that a fraction may have


cdef struct Text:
    const char* at
    int64_t length


# Three digits at most, then their count. The last entry is that of a missing number.
cdef char[SMALL + 1][4] small_texts
_digits = [str(number).encode() for number in range(SMALL)] + [b""]
_entries = b"".join([each.ljust(3) + bytes([len(each)]) for each in _digits])
memcpy(small_texts, PyBytes_AsString(_entries), sizeof(small_texts))


cdef inline bint is_valid(const Column* column, int64_t row) noexcept nogil:
    row += column.first_bit
    return column.valid == NULL or column.valid[row >> 3] >> (row & 7) & 1


cdef inline Text text_in(const Column* column, int64_t row) noexcept nogil:
    cdef const View* view
    cdef uint64_t entry = row
    cdef int64_t present = -<int64_t>is_valid(column, row)
    if column.kind == VIEWS:
        view = <const View*>column.values + row
        if view.length & present <= LONGEST_INLINE:
            return Text(<const char*>&view.prefix, view.length & present)
        return Text(<const char*>column.buffers[view.buffer] + view.offset, view.length)
    if column.kind == CODES:
        entry = <uint32_t>(<const int32_t*>column.values)[row] & present
        if entry >= column.text_count:
            return Text(column.data, 0)
    return Text(column.data + column.offsets[entry], (column.offsets[entry + 1] - column.offsets[entry]) & present)


cdef inline char* write_text(const Column* column, int64_t row, char* at) noexcept nogil:
    cdef Text text = text_in(column, row)
    if column.kind == VIEWS and text.length <= LONGEST_INLINE:
        memcpy(at, text.at, LONGEST_INLINE)
    elif column.kind != VIEWS and text.length <= SLACK <= column.data_end - text.at:
        memcpy(at, text.at, SLACK)
    elif text.length:
        memcpy(at, text.at, text.length)
    return at + text.length


cdef inline char* write_small(uint64_t entry, char* at) noexcept nogil:
    memcpy(at, small_texts[entry], 4)
    return at + small_texts[entry][3]


cdef char* write_digits(int64_t number, int decimals, char* at) noexcept nogil:
    """The number divided by ten to the power of `decimals`."""
    cdef char[2 * NUMBER_BYTES] digits
    cdef char* end = digits + NUMBER_BYTES
    cdef char* first = end
    cdef uint64_t size = -<uint64_t>number if number < 0 else <uint64_t>number
    while size or decimals >= 0:
        first -= 1
        first[0] = c'0' + size % 10
        size //= 10
        decimals -= 1
        if decimals == 0:
            first -= 1
            first[0] = c'.'
    if number < 0:
        first -= 1
        first[0] = c'-'
    memcpy(at, first, NUMBER_BYTES)
    return at + (end - first)


cdef inline char* write_whole(const Column* column, int64_t row, char* at) noexcept nogil:
    cdef int64_t number = (<const int64_t*>column.values)[row]
    cdef uint64_t present = -<uint64_t>is_valid(column, row)
    if <uint64_t>number & present < SMALL:
        return write_small(number & present | SMALL & ~present, at)
    return write_digits(number, 0, at)


cdef inline char* write_real(const Column* column, int64_t row, char* at) noexcept nogil:
    """NULL unless it is whole, or a short fraction that needs no exponent. NaN is a missing value."""
    cdef double number = (<const double*>column.values)[row], scaled
    cdef uint64_t present = -<uint64_t>(is_valid(column, row) & (not isnan(number))), bits
    cdef int decimals
    # Gaps come at random, so a branch on them would be mispredicted.
    memcpy(&bits, &number, 8)
    bits &= present
    memcpy(&number, &bits, 8)
    if fabs(number) < 9223372036854775808.0 and <int64_t>number == number:
        if <uint64_t><int64_t>number < SMALL:
            return write_small(<int64_t>number | SMALL & ~present, at)
        return write_digits(<int64_t>number, 0, at)
    if 1e-4 <= fabs(number) < 1e9 and column.decimals:
        # No two decimals of 15 digits are one double, so this one is the shortest once its zeros go.
        decimals = column.decimals
        scaled = rint(number * POWERS_OF_TEN[decimals])
        if scaled / POWERS_OF_TEN[decimals] == number:
            at = write_digits(<int64_t>scaled, decimals, at)
            while (at - 1)[0] == c'0':
                at -= 1
            return at
    return NULL


cdef inline char* write_column(const Column* given, int64_t start, int64_t stop, const char* text, char* at,
                               int32_t* bounds, int64_t width) noexcept nogil:
    cdef Column column = given[0]  # The text that is written cannot alias a copy.
    cdef int64_t row
    for row in range(start, stop):
        bounds[0] = at - text
        if column.kind == WHOLE:
            at = write_whole(&column, row, at)
        elif column.kind == REAL:
            at = write_real(&column, row, at)
            if at == NULL:
                return NULL
        else:
            at = write_text(&column, row, at)
        bounds[1] = at - text
        at[0] = c'\n'
        at += 1
        bounds += 2 * width
    return at


cdef uintptr_t address(buffer):
    return 0 if buffer is None else buffer.address


@cython.final
cdef class ArrowCells:
    """The columns of one record batch. Each is set by one of the methods that take an array."""

    cdef Column* columns
    cdef list kept  # alive, for each column

    def __cinit__(self, int64_t width):
        self.columns, self.kept = <Column*>PyMem_Calloc(width + 1, sizeof(Column)), [None] * width
        if self.columns == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.columns)

    cdef Column* begin(self, int64_t place, Kind kind, array, int64_t value_bytes) except NULL:
        cdef Column* column = self.columns + place
        buffers = array.buffers()
        self.kept[place] = [buffers]
        column.kind, column.first_bit = kind, array.offset
        column.most_bytes = NUMBER_BYTES if kind == WHOLE or kind == REAL else -1
        column.valid = <const uint8_t*>address(buffers[0] if array.null_count else None)
        column.values = <const char*>address(buffers[1]) + column.first_bit * value_bytes
        return column

    def set_text(self, int64_t place, texts, codes=None):
        """`texts` is a large_string array. With int32 `codes`, it is their dictionary and has no null."""
        cdef Column* column
        if codes is None:
            column = self.begin(place, TEXT, texts, 8)
        else:
            column = self.begin(place, CODES, codes, 4)
        _, offsets, data = buffers = texts.buffers()
        self.kept[place].append(buffers)
        column.offsets, column.text_count = <const int64_t*>address(offsets) + <int64_t>texts.offset, len(texts)
        column.data = <const char*>address(data)
        column.data_end = column.data + <int64_t>(0 if data is None else data.size)
        if codes is not None:
            longest = np.diff(np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)).max()
            column.most_bytes = longest if longest <= SHORT_TEXT else -1

    def set_views(self, int64_t place, array):
        """For a string_view array."""
        cdef Column* column = self.begin(place, VIEWS, array, sizeof(View))
        cdef const uintptr_t[::1] addresses = np.array([address(each) for each in [*array.buffers()[2:], None]], np.uintp)
        self.kept[place].append(addresses)
        column.buffers = &addresses[0]

    def set_whole(self, int64_t place, array):
        """For an int64 array."""
        self.begin(place, WHOLE, array, 8)

    def set_real(self, int64_t place, array, bint fractions):
        """For a float64 array. Without `fractions`, only its whole numbers are plain."""
        self.begin(place, REAL, array, 8).decimals = 6 * fractions

    def most_bytes(self, int64_t start, int64_t stop):
        """What the cells of those rows may take."""
        cdef int64_t total = 0, width = len(self.kept), place, row
        cdef const Column* column
        with nogil:
            for place in range(width):
                column = self.columns + place
                total += stop - start
                if column.kind == TEXT:
                    total += column.offsets[stop] - column.offsets[start]
                elif column.most_bytes >= 0:
                    total += column.most_bytes * (stop - start)
                else:
                    for row in range(start, stop):
                        total += text_in(column, row).length
        return total

    def write(self, int64_t start, int64_t stop, int64_t most_bytes):
        """The text, and the bounds of each row's cells. A line end follows every cell.

        It returns a column's place instead if that has a number which is not plain. Set it again as text.
        """
        cdef int64_t width = len(self.kept), place = 0, row = start
        bounds = np.empty(((stop - start) * width, 2), np.int32)
        cdef int32_t[:, ::1] bounds_view = bounds
        cdef uint8_t[::1] room = np.empty(most_bytes + SLACK + NUMBER_BYTES, np.uint8)
        cdef char* text = <char*>&room[0]
        cdef char* at = text
        with nogil:
            while row < stop and at != NULL:
                for place in range(width):
                    at = write_column(self.columns + place, row, min(row + TILE_ROWS, stop), text, at,
                                      &bounds_view[(row - start) * width + place, 0], width)
                    if at == NULL:
                        break
                row += TILE_ROWS
        return place if at == NULL else (text[: at - text], bounds)
