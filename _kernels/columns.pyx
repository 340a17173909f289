"""Turns cells of text into numbers and keys. Every table format arrives here, so all give the same ones."""

from functools import lru_cache

import numpy as np

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport copysign, fabs, log1p, log2
from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memcmp

from common.bags cimport prefetch_row
from common.intrinsics cimport prefetch
from common.parallel cimport reclaim_gil, release_gil_for
from text.decimals cimport above_nine, digit_values, is_digit, join_digits, read_double
from text.xxh64 cimport Hashes, add_hash, finish_hashes, word_at, xxh64, xxh64_of_word

cdef enum Kind:
    CATEGORICAL, BUCKETED, MULTI_VALUED, NGRAMS, CROSSED, CHAR_NGRAMS

cdef enum:
    SMALL_NUMBERS = 2048  # the keys of whole numbers below this are worked out in advance
    LONGEST_NGRAM = 8
    MOST_REQUESTED = 1 << 14  # bytes
    TILE_ROWS = 32  # which stay in the first cache while their columns are hashed
    LONGEST_ROW = 1 << 24  # bytes, in `join_cells`

KINDS = ["categorical", "bucketed", "multi_valued", "ngrams", "crossed", "char_ngrams"]


cdef struct Text:
    const char* at
    const char* end


cdef struct Step:
    Kind kind
    int64_t column
    uint64_t seed, empty_key
    int64_t count  # of boundaries, of the separator's bytes, of an n-gram's words or characters, or of a cross's parts
    int64_t per_doubling, shortest
    const double* boundaries
    const char* separator
    uint64_t* small_keys


cdef struct Table:
    const char* text
    const char* end
    const char* missing  # the words for a missing value, each after its length
    uint8_t[256] needs_care  # the first bytes of those words, and blanks


cdef inline bint is_space(char byte) noexcept nogil:
    return byte == c' ' or byte == c'\t'


cdef inline Text trimmed(Text text) noexcept nogil:
    while text.at < text.end and is_space(text.at[0]):
        text.at += 1
    while text.at < text.end and is_space((text.end - 1)[0]):
        text.end -= 1
    return text


cdef Text cleaned(const Table* table, Text text) noexcept nogil:
    cdef const char* word = table.missing
    text = trimmed(text)
    while word[0]:
        if <uint8_t>word[0] == text.end - text.at and memcmp(word + 1, text.at, text.end - text.at) == 0:
            return Text(text.at, text.at)
        word += <uint8_t>word[0] + 1
    return text


cdef inline Text cell(const Table* table, const int32_t* bounds) noexcept nogil:
    """Without the spaces around it, and empty if it is missing."""
    cdef Text text = Text(table.text + bounds[0], table.text + bounds[1])
    cdef bint filled = text.end > text.at
    if filled & (table.needs_care[<uint8_t>text.at[0]] | is_space((text.end - filled)[0])):
        return cleaned(table, text)
    return text


cdef Text without_zero_fraction(Text text) noexcept nogil:
    cdef const char* digits = text.at + (text.at[0] == c'-')
    cdef const char* point = digits
    while point < text.end and is_digit(point[0]):
        point += 1
    if point == digits or point == text.end or point[0] != c'.':
        return text
    cdef const char* at = point + 1
    while at < text.end and at[0] == c'0':
        at += 1
    return Text(text.at, point) if at == text.end else text


cdef inline uint64_t value_key(Text text, uint64_t seed) noexcept nogil:
    """7.0 is 7: data frames save whole numbers like that once one of them is missing."""
    cdef const char* pair
    if text.end - text.at > 2:
        pair = text.end - 2
        if (pair[1] == c'0') & ((pair[0] == c'.') | (pair[0] == c'0')):
            text = without_zero_fraction(text)
    return xxh64(text.at, text.end - text.at, seed)


cdef inline bint read_number(Text text, double* number) noexcept nogil:
    return read_double(text.at, number) == text.end and fabs(number[0]) <= FLT_MAX


cdef uint64_t bucket_key(const Step* step, double number) noexcept nogil:
    cdef int64_t bucket = 0, above = step.count, middle
    cdef char[24] digits
    cdef char* end = digits + 24
    cdef char* at = end
    while bucket < above:
        middle = (bucket + above) // 2
        if step.boundaries[middle] <= number:
            bucket = middle + 1
        else:
            above = middle
    if not step.count:
        bucket = <int64_t>(step.per_doubling * log2(1 + fabs(number)))
    cdef bint negative = not step.count and bucket and number < 0
    while bucket or at == end:
        at -= 1
        at[0] = c'0' + bucket % 10
        bucket //= 10
    if negative:
        at -= 1
        at[0] = c'-'
    return xxh64(at, end - at, step.seed)


cdef uint64_t* add_parts(const Step* step, Text text, uint64_t* keys) noexcept nogil:
    cdef const char* at = text.at
    cdef Text part
    while at <= text.end:
        if at == text.end or (text.end - at >= step.count and memcmp(at, step.separator, step.count) == 0):
            part = trimmed(Text(text.at, at))
            if part.at < part.end:
                keys[0] = value_key(part, step.seed)
                keys += 1
            if at == text.end:
                break
            at = text.at = at + step.count
        else:
            at += 1
    return keys


cdef uint8_t[256] LOWER_CASE = list(bytes(range(256)).lower())
cdef uint8_t[256] IN_WORD = [byte > 127 or bytes([byte]).isalnum() for byte in range(256)]


cdef void add_char_ngrams(const Step* step, char* start, char* end, Hashes* hashes) noexcept nogil:
    """Puts < and > around the word, and hashes the runs that end with each character. Their seed is not the words'."""
    cdef char* starts[LONGEST_NGRAM]
    cdef char* at = start - 1
    cdef int64_t count = 0, size
    at[0], end[0] = c'<', c'>'
    while at <= end:
        starts[count % LONGEST_NGRAM] = at
        at, count = at + 1, count + 1
        while at <= end and <uint8_t>at[0] & 0xC0 == 0x80:
            at += 1
        for size in range(step.shortest, min(count, step.count) + 1):
            start = starts[(count - size) % LONGEST_NGRAM]
            add_hash(hashes, start, at - start, step.seed + 1)


cdef inline int64_t split_words(Text text, char* words, int32_t* starts) noexcept nogil:
    """Writes each word after one space, and lists where they start, and where another would. Returns their count.

    A punctuation mark is a word by itself. Nothing branches on the text, since the ends of words cannot be predicted.
    """
    cdef int64_t i, at = 0, count = 0, is_shown, begins, was_in_word = 0
    cdef uint8_t byte
    for i in range(text.end - text.at):
        byte = text.at[i]
        is_shown = byte > 32
        begins, was_in_word = is_shown & ~(was_in_word & IN_WORD[byte]), IN_WORD[byte]
        words[at] = c' '
        words[at + begins], starts[count] = LOWER_CASE[byte], at + 1
        at, count = at + begins + is_shown, count + begins
    starts[count] = at + 1
    return count


cdef uint64_t* add_ngrams(const Step* step, Text text, int32_t* scratch, uint64_t* keys) noexcept nogil:
    """Hashes the runs that end with each word. `scratch` has two numbers for each byte of the text, and 8 more."""
    cdef int32_t* starts = scratch
    cdef char* words = <char*>(scratch + (text.end - text.at) + 1)
    cdef int64_t last, first, end, longest = step.count
    cdef uint64_t seed = step.seed
    cdef Hashes hashes
    hashes.out, hashes.unfinished = keys, 0
    for last in range(split_words(text, words, starts)):
        end = starts[last + 1] - 1
        if step.kind == CHAR_NGRAMS:
            add_char_ngrams(step, words + starts[last], words + end, &hashes)
            continue
        for first in range(last, max(last - longest, -1), -1):
            add_hash(&hashes, words + starts[first], end - starts[first], seed)
    finish_hashes(&hashes)
    return hashes.out


def join_cells(list texts):
    """The text and the bounds of one row's cells."""
    cdef list encoded = [(<str>each).encode() for each in texts]
    cdef Py_ssize_t i, end = 0
    bounds = np.empty((len(texts), 2), np.int32)
    cdef int32_t[:, ::1] view = bounds
    for i in range(len(texts)):
        view[i, 0] = end
        end += len(<bytes>encoded[i]) + 1
        if end > LONGEST_ROW:
            raise ValueError("the row is too long")
        view[i, 1] = end - 1
    encoded.append(b"")
    return b"\n".join(encoded), bounds


def key_of(bytes text not None, uint64_t seed=0):
    return xxh64(text, len(text), seed)


cdef class Recipe:
    """The steps that give a row's keys, from (feature, the place of its column) pairs. A cross follows its parts."""

    cdef Step* steps
    cdef int64_t count
    cdef list owners  # of the memory that the steps point to

    def __init__(self, features):
        cdef Step* step
        cdef int64_t i, number
        self.owners, self.count = [], len(features)
        self.steps = <Step*>self.keep(np.zeros(self.count * sizeof(Step), np.uint8))
        for i, (feature, column) in enumerate(features):
            step = self.steps + i
            separator = feature.separator.encode()
            step.kind, step.column = <Kind><int>KINDS.index(feature.kind), column
            step.seed = key_of(feature.key_space.encode())
            step.empty_key = key_of(b"", step.seed)
            step.count = len(feature.boundaries or separator or feature.parts) or min(feature.longest, LONGEST_NGRAM)
            step.per_doubling, step.shortest = feature.per_doubling, feature.shortest
            step.separator = <char*>self.keep(np.frombuffer(separator, np.uint8))
            step.boundaries = <double*>self.keep(np.array(feature.boundaries, np.float64))
            if step.kind == BUCKETED:
                step.count = len(feature.boundaries)
                step.small_keys = <uint64_t*>self.keep(np.empty(SMALL_NUMBERS, np.uint64))
                for number in range(SMALL_NUMBERS):
                    step.small_keys[number] = bucket_key(step, number)
            elif step.kind == MULTI_VALUED and not separator or step.kind == CROSSED and step.count > i:
                raise ValueError(f"{feature} is incomplete")

    cdef void* keep(self, array) except? NULL:
        self.owners.append(array)
        return <void*><size_t>array.ctypes.data


@lru_cache(maxsize=16)
def _packed_words(missing):
    """The `missing` and the `needs_care` of a Table."""
    words = [word for each in missing if 0 < len(word := each.encode()) < 256]
    return b"".join([bytes([len(word)]) + word for word in words]), bytes([word[0] for word in words]) + b" \t"


cdef class Cells:
    """Rows of cells, as `delimited.split` describes them. No cell is followed by what could go on its number.

    `faults[row]` becomes the place of a column whose cell should hold a number and does not; it is -1 until then.
    """

    cdef Table table
    cdef bytes text, missing
    cdef const int32_t[:, ::1] bounds
    cdef const int64_t[::1] firsts
    cdef int64_t[::1] fault_view
    cdef readonly object faults

    def __init__(self, bytes text not None, bounds, firsts, missing):
        cdef bytes first_bytes
        cdef uint8_t byte
        self.text, self.bounds, self.firsts = text, bounds, firsts
        self.missing, first_bytes = _packed_words(tuple(missing))
        self.fault_view = self.faults = np.empty(len(firsts), np.int64)
        self.fault_view[:] = -1
        self.table.text, self.table.missing = self.text, self.missing
        self.table.end = self.table.text + len(text)
        for byte in first_bytes:
            self.table.needs_care[byte] = 1

    def has_faults(self):
        cdef Py_ssize_t row
        for row in range(self.fault_view.shape[0]):
            if self.fault_view[row] >= 0:
                return True
        return False

    def numbers(self, const int64_t[::1] columns, bint log, double fill):
        """float32 [rows, columns]."""
        result = np.empty((self.firsts.shape[0], columns.shape[0]), np.float32)
        cdef float[:, ::1] values = result
        cdef int64_t row, i
        cdef double number = 0
        cdef Text text
        with nogil:
            for row in range(self.firsts.shape[0]):
                for i in range(columns.shape[0]):
                    text = cell(&self.table, &self.bounds[self.firsts[row] + columns[i], 0])
                    if text.at == text.end:
                        number = fill
                    elif not read_number(text, &number):
                        self.fault_view[row], number = columns[i], 0
                    values[row, i] = copysign(log1p(fabs(number)), number) if log else number
        return result

    def exact_keys(self, int64_t column):
        """A key for each row, which differs whenever the text does: 7.0 is not 7."""
        result = np.empty(self.firsts.shape[0], np.int64)
        cdef int64_t[::1] keys = result
        cdef int64_t row
        cdef Text text
        for row in range(self.firsts.shape[0]):
            text = cell(&self.table, &self.bounds[self.firsts[row] + column, 0])
            keys[row] = xxh64(text.at, text.end - text.at, 0)
        return result

    def keys(self, Recipe recipe not None):
        """Returns the keys as int64, and the offsets of each row's."""
        cdef int64_t rows = self.firsts.shape[0], row, most = rows * recipe.count, longest = 0, length, i
        cdef const int32_t* bounds
        cdef const Step* step
        for i in range(recipe.count):
            step = recipe.steps + i
            if step.kind == MULTI_VALUED or step.kind == NGRAMS or step.kind == CHAR_NGRAMS:
                for row in range(rows):
                    bounds = &self.bounds[self.firsts[row] + step.column, 0]
                    length = bounds[1] - bounds[0]
                    most += length * (1 if step.kind == MULTI_VALUED else step.count if step.kind == NGRAMS else 3 * step.count)
                    longest = max(longest, length)
        ids, offsets = np.empty(most + 1, np.int64), np.zeros(rows + 1, np.int64)
        cdef int64_t[::1] id_view = ids, offset_view = offsets
        cdef int32_t[::1] scratch = np.empty(2 * longest + 8, np.int32)
        state = release_gil_for(8 * most)
        self.write_keys(recipe.steps, recipe.count, &scratch[0], id_view, offset_view)
        reclaim_gil(state)
        used = ids[: offset_view[rows]]
        return used.copy() if longest else used, offsets

    @cython.final
    cdef void write_keys(self, const Step* steps, int64_t count, int32_t* scratch, int64_t[::1] ids,
                         int64_t[::1] offsets) noexcept nogil:
        cdef uint64_t* first = <uint64_t*>&ids[0]
        cdef uint64_t* keys = first
        cdef int64_t row, tile, i, rows = self.firsts.shape[0]
        cdef bint gives_one_each = True
        for i in range(count):
            gives_one_each &= steps[i].kind == CATEGORICAL or steps[i].kind == BUCKETED
        if not gives_one_each:
            for row in range(rows):
                keys = add_keys(&self.table, &self.bounds[self.firsts[row], 0], steps, count, scratch, keys,
                                &self.fault_view[row])
                offsets[row + 1] = keys - first
            return
        for tile in range((rows + TILE_ROWS - 1) // TILE_ROWS):
            row = tile * TILE_ROWS
            if row + 2 * TILE_ROWS < rows:  # Going down the columns, the processor would not see what comes next.
                request_cells(&self.table, &self.bounds[self.firsts[row + TILE_ROWS], 0],
                              &self.bounds[self.firsts[row + 2 * TILE_ROWS], 0])
            for i in range(count):
                (add_values if steps[i].kind == CATEGORICAL and rows > 1 else add_column)(&self.table, &self.bounds[0, 0], &self.firsts[row], min(TILE_ROWS, rows - row), steps[i],
                           keys + row * count + i, count, &self.fault_view[row])
        for row in range(rows):
            offsets[row + 1] = (row + 1) * count


cdef inline void request_cells(const Table* table, const int32_t* bounds, const int32_t* stop) noexcept nogil:
    """Prefetches those cells' bounds, and their text if it lies together."""
    prefetch_row(bounds, min(4 * (stop - bounds), MOST_REQUESTED), False)
    prefetch_row(table.text + bounds[0], min(stop[0] - bounds[0], MOST_REQUESTED), False)


cdef inline void request_further(const Table* table, const int32_t* bounds) noexcept nogil:
    """Along a row that is too long for `request_cells`."""
    prefetch(bounds + 32)
    prefetch(table.text + bounds[0] + 160)


cdef void add_column(const Table* table, const int32_t* bounds, const int64_t* firsts, int64_t rows, Step step,
                     uint64_t* keys, int64_t stride, int64_t* faults) noexcept nogil:
    """A column's cells are alike, so going down it spares most of the choices that going along a row makes."""
    cdef int64_t row
    cdef Step same = step  # The address of `step` goes nowhere, so it stays in registers.
    for row in range(rows):
        request_further(table, bounds + 2 * (firsts[row] + step.column))
        if not add_small_number(table, bounds + 2 * (firsts[row] + step.column), &step, keys + row * stride):
            add_keys(table, bounds + 2 * firsts[row], &same, 1, NULL, keys + row * stride, faults + row)


cdef void add_values(const Table* table, const int32_t* bounds, const int64_t* firsts, int64_t rows, Step step,
                     uint64_t* keys, int64_t stride, int64_t* faults) noexcept nogil:
    """`add_column` for categories. It hashes all those of up to 8 bytes side by side, and then mends the others."""
    cdef uint64_t[TILE_ROWS] words, lengths, hashes
    cdef uint64_t length, last_two, odd = 0
    cdef int64_t row, latest = table.end - table.text - 8
    cdef const int32_t* cell_bounds
    for row in range(rows):
        cell_bounds = bounds + 2 * (firsts[row] + step.column)
        request_further(table, cell_bounds)
        length = cell_bounds[1] - cell_bounds[0]
        lengths[row] = length
        words[row] = word_at(table.text + cell_bounds[0]) if cell_bounds[0] <= latest else 0
        odd |= <uint64_t>((cell_bounds[0] > latest) | table.needs_care[words[row] & 0xFF] & (length != 0)) << row
    for row in range(rows):
        length, last_two = lengths[row], words[row] << (64 - 8 * lengths[row]) % 64 >> 48
        hashes[row] = xxh64_of_word(words[row], length, step.seed)
        # A value that ends in a blank, ".0" or "00" may be another way to write some other.
        lengths[row] = (length > 8) | (length != 0) & ((last_two >> 8 <= c' ') | (last_two == 0x3030) | (last_two == 0x302E))
    for row in range(rows):
        keys[row * stride] = hashes[row]
        if lengths[row] | odd >> row & 1:
            add_keys(table, bounds + 2 * firsts[row], &step, 1, NULL, keys + row * stride, faults + row)


cdef inline bint add_small_number(const Table* table, const int32_t* bounds, const Step* step,
                                  uint64_t* key) noexcept nogil:
    """Handles a bucketed column's small whole numbers and gaps, with no branch on which cells are gaps."""
    cdef const char* at = table.text + bounds[0]
    cdef uint64_t length = bounds[1] - bounds[0], word, filled = -<uint64_t>(length != 0)
    if step.kind != BUCKETED or length >= 8 or table.end - at < 8 or filled & table.needs_care[<uint8_t>at[0]]:
        return False
    word = digit_values(at) << 8 << (56 - 8 * length)
    if above_nine(word) or join_digits(word) >= SMALL_NUMBERS:
        return False
    key[0] = step.small_keys[join_digits(word)] & filled | step.empty_key & ~filled
    return True


cdef uint64_t* add_keys(
    const Table* table, const int32_t* bounds, const Step* steps, int64_t count, int32_t* scratch, uint64_t* keys,
    int64_t* fault,
) noexcept nogil:
    cdef const Step* step
    cdef Text text
    cdef double number = 0
    cdef int64_t i
    for i in range(count):
        step = steps + i
        if add_small_number(table, bounds + 2 * step.column, step, keys):
            keys += 1
            continue
        text = cell(table, bounds + 2 * step.column)
        if step.kind == CATEGORICAL or (step.kind == BUCKETED and text.at == text.end):
            keys[0] = value_key(text, step.seed)
        elif step.kind == BUCKETED:
            if read_number(text, &number):
                keys[0] = bucket_key(step, number)
            else:
                keys[0], fault[0] = 0, step.column
        elif step.kind == CROSSED:
            keys -= step.count
            keys[0] = xxh64(<const char*>keys, 8 * step.count, 0)
        else:
            keys = add_parts(step, text, keys) if step.kind == MULTI_VALUED else add_ngrams(step, text, scratch, keys)
            continue
        keys += 1
    return keys
