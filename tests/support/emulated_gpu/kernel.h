// Makes CUDA C++ ordinary C++. It is precompiled, and stands in for every header that a kernel includes.
#pragma once
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <limits>
#include <tuple>
#include <type_traits>

#include "threads.h"

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __shared__ static  // Blocks run one after another.
#define CHECK_INDEX(index, length) \
    if ((unsigned long long)(index) >= (unsigned long long)(length)) index_fault(index, length)

constexpr int warpSize = 32;

template <class A, class B> using Number = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;
template <class A, class B> Number<A, B> min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> Number<A, B> max(A a, B b) { return b > a || a != a ? b : a; }

#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clz(x) ((x) ? __builtin_clz(x) : 32)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

inline void __syncthreads() { wait_at(Barrier::block); }
inline void __syncwarp(unsigned = ~0u) { wait_at(Barrier::warp); }

template <class T> T from_lane(T mine, int lane) {
    static T offered[1024];
    offered[threadIdx.x] = mine;
    __syncwarp();
    T taken = lane < 0 || lane >= warpSize ? mine : offered[threadIdx.x / warpSize * warpSize + lane];
    __syncwarp();
    return taken;
}
template <class T> T __shfl_sync(unsigned, T x, int lane, int = 32) { return from_lane(x, lane); }
template <class T> T __shfl_up_sync(unsigned, T x, int by, int = 32) { return from_lane(x, int(threadIdx.x % 32) - by); }
template <class T> T __shfl_down_sync(unsigned, T x, int by, int = 32) { return from_lane(x, threadIdx.x % 32 + by); }
template <class T> T __shfl_xor_sync(unsigned, T x, int mask, int = 32) { return from_lane(x, threadIdx.x % 32 ^ mask); }

template <class T, class U> T atomicAdd(T* total, U x) {
    T before = *total;
    *total += x;
    return before;
}

#define CUPY_JIT_MODE
#include <cupy/carray.cuh>
#include <cupy/math_constants.h>

class float16 {
    _Float16 value;

public:
    float16() = default;
    template <class T> float16(T x) : value(x) {}
    operator float() const { return value; }
};
inline bool isnan(float16 x) { return x != x; }
inline float16 min(float16 a, float16 b) { return min(float(a), float(b)); }
inline float16 max(float16 a, float16 b) { return max(float(a), float(b)); }

template <auto kernel> struct Exported;
template <class... Parameters, void (*kernel)(Parameters...)> struct Exported<kernel> {
    static constexpr unsigned sizes[] = {sizeof(Parameters)..., 0};

    template <size_t... place> static void call(void** arguments, std::index_sequence<place...>) {
        kernel(*static_cast<Parameters*>(arguments[place])...);
    }
    static void run(void** arguments) { call(arguments, std::index_sequence_for<Parameters...>()); }
};
