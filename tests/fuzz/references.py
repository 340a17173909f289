"""The documented syntax of numbers and lines, in plain Python."""

import math
import re
from decimal import Decimal

import numpy as np

LARGEST = float(np.finfo(np.float32).max)
_DECIMAL = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def decimal(text):
    """Raises ValueError unless the text is a decimal in the range of float32."""
    if not _DECIMAL.fullmatch(text) or abs(number := float(text)) > LARGEST:
        raise ValueError(text)
    return number


def float32(text):
    """Correctly rounded, which float32(float(text)) is not when the double lands on a tie."""
    if not _DECIMAL.fullmatch(text):
        raise ValueError(text)
    double = float(text)
    if 0 < abs(double) < math.inf and (side := Decimal(text.decode()).compare(Decimal(double))):
        neighbour = math.nextafter(double, side * Decimal("inf"))
        double = double if np.float64(double).view(np.int64) % 2 else neighbour  # an odd one is no tie
    with np.errstate(over="ignore"):
        if math.isinf(number := float(np.float32(double))):
            raise ValueError(text)
    return number


def labelled_lines(text, read_fields):
    """Returns [(line, label, what `read_fields` makes of the rest)], and the bad lines."""
    samples, bad = [], []
    for number, line in enumerate(text.splitlines()):
        if fields := re.findall(rb"[^ \t]+", line.partition(b"#")[0]):
            try:
                if b"\0" in b"".join(fields):
                    raise ValueError(line)
                samples.append((number, decimal(fields[0]), read_fields(fields[1:])))
            except ValueError:
                bad.append(number)
    return samples, bad


def pairs(fields, last_index, with_field):
    found = []
    for field in fields[1:] if fields and fields[0].startswith(b"qid:") else fields:
        match = re.fullmatch(rb"\d+:" * with_field + rb"(\d{1,20}):(.*)", field, re.DOTALL)
        if not match or int(match[1]) > last_index:
            raise ValueError(field)
        found.append((int(match[1]), float32(match[2])))
    return found
