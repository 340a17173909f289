import gzip
import zlib

from paddle.trainer.PyDataProviderWrapper import *


@provider(slots=[SparseNonValueSlot(2**14), IndexSlot(2)])
def clicks(settings, path):
    with gzip.open(path, "rt") as lines:
        for line in lines:
            label, *fields = line.rstrip("\n").split("\t")
            counts = [field and str(max(int(field), 0).bit_length()) for field in fields[:13]]
            words = (f"{column}:{value}" for column, value in enumerate(counts + fields[13:]))
            yield [zlib.crc32(word.encode()) % 2**14 for word in words], int(label)
