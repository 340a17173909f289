// What the emulator's runtime and the kernels that it loads know of each other.
#pragma once

struct dim3 {
    unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

enum class Barrier { none, warp, block };
// Suspends the running thread until the others of its warp or block have arrived, or have ended.
void wait_at(Barrier barrier);
[[noreturn]] void index_fault(long long index, long long length);

// Each kernel exports one of these, under its own name followed by "_entry".
struct Entry {
    void (*run)(void** arguments);
    const unsigned* sizes;  // of each argument, and then 0
    bool has_barriers;
};
