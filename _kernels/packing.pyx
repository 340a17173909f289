"""Checks a provider's Python samples and copies them into arrays, one sample at a time."""

import numbers
from reprlib import repr as brief

import numpy as np

from paddle_lite._kernels.columns import key_of

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cdef object ndarray = np.ndarray
cdef object FLOAT32 = np.dtype(np.float32)
cdef tuple WHOLE = (int, np.integer, np.bool_)
cdef tuple REAL = (float, np.floating, *WHOLE, numbers.Real)
cdef tuple NOT_LISTS = (str, bytes, dict)

cdef enum Kind:
    DENSE, INDEX, SPARSE_BINARY, SPARSE_FLOAT

KINDS = {"dense": DENSE, "index": INDEX, "sparse_binary": SPARSE_BINARY, "sparse_float": SPARSE_FLOAT}


class BadSample(Exception):
    """The message says what is wrong with a sample, and in which slot."""


@cython.final
cdef class Buffer:
    """A growing array."""

    cdef char* data
    cdef Py_ssize_t count, capacity, item_size, kept
    cdef object dtype

    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.item_size = self.dtype.itemsize

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef inline void* extend(self, Py_ssize_t more) except NULL:
        cdef char* grown
        cdef Py_ssize_t capacity
        if self.count + more >= self.capacity:
            capacity = 2 * (self.count + more) + 64
            grown = <char*>PyMem_Realloc(self.data, capacity * self.item_size)
            if grown == NULL:
                raise MemoryError
            self.data, self.capacity = grown, capacity
        self.count += more
        return self.data + (self.count - more) * self.item_size

    cdef inline int add_integer(self, int64_t number) except -1:
        (<int64_t*>self.extend(1))[0] = number
        return 0

    cdef inline int add_float(self, float number) except -1:
        (<float*>self.extend(1))[0] = number
        return 0

    cdef object drain(self, Py_ssize_t leading_zeros=0):
        out = np.zeros(leading_zeros + self.count, self.dtype)
        cdef unsigned char[::1] raw = out.view(np.uint8)
        if self.count:
            memcpy(&raw[leading_zeros * self.item_size], self.data, self.count * self.item_size)
        self.count = self.kept = 0
        return out


cdef list as_list(value, str expected):
    if type(value) is list:
        return <list>value
    if type(value) is tuple:
        return list(<tuple>value)
    if isinstance(value, ndarray):
        if value.ndim:
            return value.tolist() if value.ndim == 1 else list(value)
    elif not isinstance(value, NOT_LISTS) and hasattr(value, "__iter__"):
        return list(value)
    raise BadSample(f"expected {expected}, got {brief(value)}")


cdef inline int64_t as_id(value, int64_t lowest, int64_t dim) except? -2:
    cdef int overflow
    if type(value) is not int:
        # Whole floats come from Python 2's `/`.
        if not (isinstance(value, WHOLE) or (isinstance(value, REAL) and float(value).is_integer())):
            raise BadSample(f"expected a whole number, got {brief(value)}")
        value = int(value)
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow or number < lowest or number >= dim:
        if lowest < 0 and number == 0xFFFFFFFFLL:  # v1 held ids in 32 bits, where this is -1
            return -1
        raise BadSample(f"id {brief(value)} is outside 0 to {dim - 1}")
    return number


cdef int64_t as_key(text, str slot) except? -1:
    """As in a file's column of that name."""
    if isinstance(text, str):
        text = text.encode(errors="surrogateescape")
    if not isinstance(text, bytes):
        raise BadSample(f"expected a string, got {brief(text)}")
    return <int64_t><uint64_t>key_of(text, key_of(slot.encode()))


cdef inline float as_float(value) except? -1:
    cdef double number
    if type(value) is not float and not isinstance(value, REAL):
        raise BadSample(f"expected a number, got {brief(value)}")
    try:
        number = value
    except OverflowError:
        number = 2.0 * FLT_MAX
    if not fabs(number) <= FLT_MAX:
        raise BadSample(f"{brief(value)} is not a finite float32 number")
    return <float>number


@cython.final
cdef class Column:
    """One slot's arrays. Its bounds hold ends: draining puts the 0 in front."""

    cdef str name
    cdef Kind kind
    cdef int64_t dim, depth
    cdef Buffer values, ids, offsets, starts, sub_starts, sub_offsets

    def __init__(self, name, slot_type):
        self.name, self.kind, self.dim, self.depth = name, KINDS[slot_type.kind], slot_type.dim, slot_type.depth
        self.values = Buffer(np.float32)
        self.ids, self.offsets, self.starts, self.sub_starts, self.sub_offsets = [Buffer(np.int64) for _ in range(5)]

    cdef inline int64_t rows(self) noexcept:
        if self.kind == DENSE:
            return self.values.count // self.dim
        return self.ids.count if self.kind == INDEX else self.offsets.count

    cdef int add(self, value) except -1:
        if self.depth == 0:
            return self.add_row(value)
        for item in as_list(value, "a sequence"):
            if self.depth == 1:
                self.add_row(item)
                continue
            for step in as_list(item, "an inner sequence"):
                self.add_row(step)
            self.sub_starts.add_integer(self.rows())
        if self.depth == 2:
            self.sub_offsets.add_integer(self.sub_starts.count)
        return self.starts.add_integer(self.rows())

    cdef int add_row(self, value) except -1:
        if self.kind == INDEX:
            return self.ids.add_integer(as_id(value, -1, self.dim))
        if self.kind == DENSE:
            return self.add_dense(value)
        if self.dim == 0:
            self.ids.add_integer(as_key(value, self.name))
        elif self.kind == SPARSE_BINARY:
            for item in as_list(value, "a list of ids"):
                self.ids.add_integer(as_id(item, 0, self.dim))
        else:
            for item in as_list(value, "a list of (id, value) pairs"):
                if type(item) is not tuple:
                    item = as_list(item, "an (id, value) pair")
                if len(item) != 2:
                    raise BadSample(f"expected an (id, value) pair, got {brief(item)}")
                index, number = item
                self.ids.add_integer(as_id(index, 0, self.dim))
                self.values.add_float(as_float(number))
        return self.offsets.add_integer(self.ids.count)

    cdef int add_dense(self, value) except -1:
        cdef list items
        if isinstance(value, ndarray):
            value = value.ravel()
            if len(value) == self.dim and value.dtype == FLOAT32 and self.add_finite(value):
                return 0
        items = as_list(value, "a list of numbers")
        if len(items) != self.dim:
            raise BadSample(f"expected {self.dim} numbers, got {len(items)}: {brief(items)}")
        for item in items:
            self.values.add_float(as_float(item))
        return 0

    cdef bint add_finite(self, const float[::1] row) except -1:
        cdef int finite = 1
        cdef Py_ssize_t i
        for i in range(self.dim):
            finite &= fabs(row[i]) <= FLT_MAX
        if finite:
            memcpy(self.values.extend(self.dim), &row[0], self.dim * sizeof(float))
        return finite

    cdef tuple drain(self):
        values = self.values.drain()
        return (
            values.reshape(-1, self.dim) if self.kind == DENSE else values if self.kind == SPARSE_FLOAT else None,
            None if self.kind == DENSE else self.ids.drain(),
            None if self.kind == DENSE or self.kind == INDEX else self.offsets.drain(1),
            self.starts.drain(1) if self.depth >= 1 else None,
            self.sub_starts.drain(1) if self.depth == 2 else None,
            self.sub_offsets.drain(1) if self.depth == 2 else None,
        )


@cython.final
cdef class Packer:
    """Collects samples for the given slot types, which are in slot order. `keyed` admits dict samples."""

    cdef list columns, buffers
    cdef bint keyed, can_undo

    def __init__(self, dict slots, bint keyed, bint can_undo):
        cdef Column column
        self.columns = [Column(name, slot_type) for name, slot_type in slots.items()]
        self.keyed, self.can_undo = keyed, can_undo
        self.buffers = []
        for column in self.columns:
            self.buffers += [column.values, column.ids, column.offsets]
            self.buffers += [column.starts, column.sub_starts, column.sub_offsets]

    def add(self, sample):
        """Copies a sample, or raises BadSample. With `can_undo`, a bad sample leaves no trace."""
        cdef Buffer buffer
        cdef Column column
        cdef list values = self.in_slot_order(sample)
        cdef Py_ssize_t i
        if self.can_undo:
            for buffer in self.buffers:
                buffer.kept = buffer.count
        for i in range(len(self.columns)):
            column = <Column>self.columns[i]
            try:
                with cython.boundscheck(True):  # a lazy value runs the user's code, which can shrink the list
                    column.add(values[i])
            except BadSample as fault:
                for buffer in self.buffers:
                    buffer.count = buffer.kept
                raise BadSample(f"slot {column.name!r}: {fault}") from None

    cdef list in_slot_order(self, sample):
        cdef list values
        if isinstance(sample, dict):
            if not self.keyed:
                raise BadSample("the sample is a dict, so input_types must be a dict too")
            try:
                return [sample[(<Column>column).name] for column in self.columns]
            except KeyError as missing:
                raise BadSample(f"slot {missing} is not among the sample's keys {brief(list(sample))}") from None
        if len(self.columns) == 1:
            return [sample]
        values = as_list(sample, "a list, tuple or dict of slots")
        if len(values) != len(self.columns):
            names = [(<Column>column).name for column in self.columns]
            raise BadSample(f"expected the {len(names)} slots {brief(names)}, got {len(values)}: {brief(values)}")
        return values

    def drain(self):
        """Empties the packer, and returns the fields of each slot's Slot."""
        return {(<Column>column).name: (<Column>column).drain() for column in self.columns}
