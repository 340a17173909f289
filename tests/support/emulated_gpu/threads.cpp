// Runs the threads of a kernel, one at a time. Where it has barriers, each thread is a coroutine.
#include "threads.h"

#include <setjmp.h>
#include <ucontext.h>

#include <cfenv>
#include <cstdio>
#include <cstdlib>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned WARP = 32, STACK_BYTES = 1 << 16;

// swapcontext makes a system call, so it only starts a coroutine, and _longjmp switches from then on.
struct Coroutine {
    jmp_buf place;
    bool is_started, has_ended;
    Barrier barrier;
} coroutines[1024];
jmp_buf scheduler;
const Entry* running;
void** running_arguments;

void serve_kernels() {
    for (;;) {
        running->run(running_arguments);
        coroutines[threadIdx.x].has_ended = true;
        wait_at(Barrier::none);
    }
}

void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    Coroutine& coroutine = coroutines[thread];
    if (coroutine.is_started) _longjmp(coroutine.place, 1);
    coroutine.is_started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, serve_kernels, 0);
    setcontext(&context);
}

// Takes a warp to the block's next barrier. Returns whether any of its threads waits there.
bool run_warp(unsigned first, unsigned stop) {
    bool at_warp_barrier = true, at_block_barrier = false;
    for (bool all = true; at_warp_barrier; all = false) {
        at_warp_barrier = false;
        for (unsigned thread = first; thread < stop; thread++) {
            Coroutine& coroutine = coroutines[thread];
            if (coroutine.has_ended || !(all || coroutine.barrier == Barrier::warp)) continue;
            resume(thread);
            at_warp_barrier |= coroutine.barrier == Barrier::warp;
            at_block_barrier |= coroutine.barrier == Barrier::block;
        }
    }
    return at_block_barrier;
}

void run_block_with_barriers(unsigned threads) {
    for (unsigned thread = 0; thread < threads; thread++) coroutines[thread].has_ended = false;
    for (bool waits = true; waits;) {
        waits = false;
        for (unsigned first = 0; first < threads; first += WARP)
            waits |= run_warp(first, first + WARP < threads ? first + WARP : threads);
    }
}

}  // namespace

void wait_at(Barrier barrier) {
    Coroutine& coroutine = coroutines[threadIdx.x];
    coroutine.barrier = barrier;
    if (!_setjmp(coroutine.place)) _longjmp(scheduler, 1);
}

void index_fault(long long index, long long length) {
    fprintf(stderr, "emulated GPU: a kernel used the index %lld in an array of %lld\n", index, length);
    abort();
}

// A kernel's threads run first to last or last to first, at random, so code that needs an order shows up.
void run_kernel(const Entry* entry, void** arguments, unsigned blocks, unsigned threads) {
    static unsigned seed;
    bool backwards = rand_r(&seed) & 64;
    std::fenv_t environment;
    std::fegetenv(&environment);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);  // CuPy compiles with -ftz=true.
#endif
    running = entry, running_arguments = arguments;
    gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = backwards ? blocks - 1 - block : block;
        if (entry->has_barriers) {
            run_block_with_barriers(threads);
            continue;
        }
        for (unsigned thread = 0; thread < threads; thread++) {
            threadIdx.x = backwards ? threads - 1 - thread : thread;
            entry->run(arguments);
        }
    }
    std::fesetenv(&environment);
}
