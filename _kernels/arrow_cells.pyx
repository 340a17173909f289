"""Writes Arrow's columns as cells of text, in one pass. Each value has the text that Arrow would give it."""

import numpy as np

cimport cython
from cpython.bytes cimport PyBytes_AsString
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport PyObject, Py_DECREF
from libc.math cimport fabs, isnan
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t, uintptr_t
from libc.string cimport memcpy

from common.intrinsics cimport prefetch, prefetch_to_write
from text.digits cimport DIGITS_SLACK, has_short_form, write_decimal, write_fraction

cdef extern from "Python.h":
    PyObject* new_bytes "PyBytes_FromStringAndSize"(const char* text, Py_ssize_t size) except NULL
    int resize_bytes "_PyBytes_Resize"(PyObject** text, Py_ssize_t size) except -1

cdef enum Kind:
    TEXT, CODES, VIEWS, WHOLE, REAL

cdef enum:
    TILE_ROWS = 64  # Their bounds stay in the first cache while each column is written in turn.
    NUMBER_BYTES = 25
    SHORT_TEXT = 64
    SLACK = 16  # Short values are copied in one move of this many bytes.
    SMALL = 1000  # The text of whole numbers below this is looked up.
    LONGEST_INLINE = 12  # of a view


cdef struct View:
    int32_t length, prefix, buffer, offset


cdef struct Column:
    Kind kind
    const uint8_t* valid  # a bit for each value, or NULL
    int64_t first_bit, length, value_bytes
    const void* values  # from the first row on: offsets, codes, views or numbers
    const View* dictionary  # of codes
    const int64_t* offsets  # of the texts that `data` holds
    uint64_t text_count
    int64_t most_bytes  # of any cell, if that is known to be little; otherwise -1
    const char* data
    const char* data_end
    const uintptr_t* buffers  # of views
    bint single  # Its fractions are written as float32.
    const int64_t* unusual_rows  # of a column of reals, which have their texts in `data`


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


cdef inline uint64_t code_in(const Column* column, int64_t row) noexcept nogil:
    if column.value_bytes == 1:
        return (<const uint8_t*>column.values)[row]
    if column.value_bytes == 2:
        return (<const uint16_t*>column.values)[row]
    return (<const uint32_t*>column.values)[row]


cdef inline const View* entry_of(const Column* column, int64_t row) noexcept nogil:
    """The dictionary ends with an empty text, for a null."""
    cdef uint64_t code = code_in(column, row) | (<uint64_t>is_valid(column, row) - 1)
    return column.dictionary + min(code, column.text_count)


cdef inline Text text_in(const Column* column, Kind kind, int64_t row) noexcept nogil:
    cdef int64_t present = -1 if kind == CODES else -<int64_t>is_valid(column, row)
    if kind == TEXT:
        return Text(column.data + column.offsets[row], (column.offsets[row + 1] - column.offsets[row]) & present)
    cdef const View* view = entry_of(column, row) if kind == CODES else <const View*>column.values + row
    if view.length & present <= LONGEST_INLINE:
        return Text(<const char*>&view.prefix, view.length & present)
    return Text(<const char*>column.buffers[view.buffer] + view.offset, view.length)


cdef inline char* write_text(const Column* column, Kind kind, int64_t row, char* at) noexcept nogil:
    cdef Text text = text_in(column, kind, row)
    if kind != TEXT and text.length <= LONGEST_INLINE:
        memcpy(at, text.at, LONGEST_INLINE)
    elif kind == TEXT and text.length <= SLACK <= column.data_end - text.at:
        memcpy(at, text.at, SLACK)
    elif text.length:
        memcpy(at, text.at, text.length)
    return at + text.length


cdef inline char* write_small(uint64_t entry, char* at) noexcept nogil:
    memcpy(at, small_texts[entry], 4)
    return at + small_texts[entry][3]


cdef inline char* write_integer(int64_t number, char* at) noexcept nogil:
    return write_decimal(number < 0, -<uint64_t>number if number < 0 else <uint64_t>number, 0, at)


cdef inline bint is_whole(double number) noexcept nogil:
    return fabs(number) < 9223372036854775808.0 and <int64_t>number == number


cdef inline double real_in(const Column* column, int64_t row, uint64_t* present) noexcept nogil:
    """0 for a null or a NaN. Gaps come at random, so a branch on them would be mispredicted."""
    cdef double number = (<const double*>column.values)[row]
    cdef uint64_t bits
    present[0] = -<uint64_t>(is_valid(column, row) & (not isnan(number)))
    memcpy(&bits, &number, 8)
    bits &= present[0]
    memcpy(&number, &bits, 8)
    return number


cdef inline char* write_whole(const Column* column, int64_t row, char* at) noexcept nogil:
    cdef int64_t number = (<const int64_t*>column.values)[row]
    cdef uint64_t present = -<uint64_t>is_valid(column, row)
    if <uint64_t>number & present < SMALL:
        return write_small(number & present | SMALL & ~present, at)
    return write_integer(number, at)


cdef inline char* write_real(const Column* column, int64_t row, char* at) noexcept nogil:
    cdef uint64_t present, entry = 0, above = column.text_count
    cdef double number = real_in(column, row, &present)
    if is_whole(number):
        if <uint64_t><int64_t>number < SMALL:
            return write_small(<int64_t>number | SMALL & ~present, at)
        return write_integer(<int64_t>number, at)
    if has_short_form(number):
        return write_fraction(number, column.single, at)
    while entry < above:
        if column.unusual_rows[(entry + above) // 2] < row:
            entry = (entry + above) // 2 + 1
        else:
            above = (entry + above) // 2
    cdef int64_t length = column.offsets[entry + 1] - column.offsets[entry]
    memcpy(at, column.data + column.offsets[entry], length)
    return at + length


cdef inline char* write_kind(const Column* given, Kind kind, int64_t start, int64_t stop, const char* text, char* at,
                             int32_t* bounds, int64_t width) noexcept nogil:
    cdef Column column = given[0]  # The text that is written cannot alias a copy.
    cdef int64_t row
    for row in range(start, stop):
        # There are too many streams for the processor to follow.
        prefetch(<const char*>column.values + (row + TILE_ROWS) * column.value_bytes)
        prefetch_to_write(bounds + 2 * width * TILE_ROWS)
        if kind == TEXT:
            prefetch(column.data + column.offsets[row] + 8 * TILE_ROWS)
        elif kind == CODES and row + TILE_ROWS < column.length:
            prefetch(column.dictionary + code_in(&column, row + TILE_ROWS))
        bounds[0] = at - text
        if kind == WHOLE:
            at = write_whole(&column, row, at)
        elif kind == REAL:
            at = write_real(&column, row, at)
        else:
            at = write_text(&column, kind, row, at)
        bounds[1] = at - text
        at[0] = c'\n'
        at += 1
        bounds += 2 * width
    return at


cdef char* write_column(const Column* column, int64_t start, int64_t stop, const char* text, char* at,
                        int32_t* bounds, int64_t width) noexcept nogil:
    """A constant kind gives each its own loop."""
    if column.kind == TEXT:
        return write_kind(column, TEXT, start, stop, text, at, bounds, width)
    if column.kind == CODES:
        return write_kind(column, CODES, start, stop, text, at, bounds, width)
    if column.kind == VIEWS:
        return write_kind(column, VIEWS, start, stop, text, at, bounds, width)
    if column.kind == WHOLE:
        return write_kind(column, WHOLE, start, stop, text, at, bounds, width)
    return write_kind(column, REAL, start, stop, text, at, bounds, width)


cdef bint may_need_exponent(const double* numbers, int64_t count) noexcept nogil:
    """It has no branch, so that it vectorises. What lies under a null can only make it err towards yes."""
    cdef int64_t row, found = 0
    for row in range(count):
        found |= (fabs(numbers[row]) > 0) & (not has_short_form(numbers[row]))
    return found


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
        column.kind, column.first_bit, column.length = kind, array.offset, len(array)
        column.value_bytes = value_bytes
        column.most_bytes = NUMBER_BYTES if kind == WHOLE or kind == REAL else -1
        column.valid = <const uint8_t*>address(buffers[0] if array.null_count else None)
        column.values = <const char*>address(buffers[1]) + column.first_bit * value_bytes
        return column

    cdef add_texts(self, int64_t place, texts):
        cdef Column* column = self.columns + place
        _, offsets, data = buffers = texts.buffers()
        self.kept[place].append(buffers)
        column.offsets, column.text_count = <const int64_t*>address(offsets) + <int64_t>texts.offset, len(texts)
        column.data = <const char*>address(data)
        column.data_end = column.data + <int64_t>(0 if data is None else data.size)

    def set_text(self, int64_t place, texts):
        """For a large_string array."""
        self.begin(place, TEXT, texts, 8)
        self.add_texts(place, texts)

    def set_codes(self, int64_t place, codes, texts):
        """For integers of up to 32 bits. `texts` is its dictionary: a large_string array with no null, of under 2 GiB."""
        cdef Column* column = self.begin(place, CODES, codes, codes.type.byte_width)
        self.add_texts(place, texts)
        # As views, short texts take one cache miss each.
        cdef int32_t[:, ::1] entries = np.empty((column.text_count + 1, 4), np.int32)
        cdef View* views = <View*>&entries[0, 0]
        cdef uintptr_t[::1] addresses = np.array([<uintptr_t>(column.data + column.offsets[0])], np.uintp)
        self.kept[place] += [entries, addresses]
        column.dictionary, column.buffers = views, &addresses[0]
        cdef int64_t entry, length, longest = 0
        cdef const char* text
        with nogil:
            for entry in range(<int64_t>column.text_count):
                text, length = column.data + column.offsets[entry], column.offsets[entry + 1] - column.offsets[entry]
                views[entry], longest = View(length, 0, 0, column.offsets[entry] - column.offsets[0]), max(longest, length)
                if length <= LONGEST_INLINE <= column.data_end - text:
                    memcpy(&views[entry].prefix, text, LONGEST_INLINE)
                elif 0 < length <= LONGEST_INLINE:
                    memcpy(&views[entry].prefix, text, length)
        views[column.text_count] = View(0, 0, 0, 0)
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

    def set_real(self, int64_t place, array, bint single, texts_at):
        """For a float64 array, which is `single` if it was float32.

        `texts_at(rows)` gives a large_string array for the few numbers that may need an exponent.
        """
        cdef Column* column = self.begin(place, REAL, array, 8)
        rows = np.empty(len(array) + 1, np.int64)
        cdef int64_t[::1] row_view = rows
        cdef int64_t row, count = 0
        cdef uint64_t present
        cdef double number
        with nogil:
            if may_need_exponent(<const double*>column.values, column.length):
                for row in range(column.length):
                    number = real_in(column, row, &present)
                    if not (has_short_form(number) | (number == 0)) and not is_whole(number):
                        row_view[count] = row
                        count += 1
        column.single, column.unusual_rows = single, &row_view[0]
        self.kept[place].append(rows)
        if count:
            self.add_texts(place, texts_at(rows[:count]))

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
                        total += text_in(column, column.kind, row).length
        return total

    def write(self, int64_t start, int64_t stop, int64_t most_bytes):
        """The text, and the bounds of each row's cells. A line end follows every cell."""
        cdef int64_t width = len(self.kept), place, row = start
        bounds = np.empty(((stop - start) * width, 2), np.int32)
        cdef int32_t[:, ::1] bounds_view = bounds
        cdef PyObject* room = new_bytes(NULL, most_bytes + SLACK + DIGITS_SLACK)
        cdef char* text = PyBytes_AsString(<object>room)
        cdef char* at = text
        with nogil:
            while row < stop:
                for place in range(width):
                    at = write_column(self.columns + place, row, min(row + TILE_ROWS, stop), text, at,
                                      &bounds_view[(row - start) * width + place, 0], width)
                row += TILE_ROWS
        resize_bytes(&room, at - text)  # in place, where a slice would copy
        written = <object>room
        Py_DECREF(written)
        return written, bounds
