// The functions of CUDA's runtime, its driver and cuBLAS that CuPy calls, over the host's memory.
//
// Work is queued, and runs as late as CUDA allows: when something waits for it, or its stream's queue is full.
// So code that reads a result without waiting, or reuses a buffer too soon, gets wrong values every time.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "threads.h"

void run_kernel(const Entry* entry, void** arguments, unsigned blocks, unsigned threads);

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, BAD_MATRIX = 7, UNSUPPORTED_TYPE = 15, NO_DEVICE = 100, NOT_READY = 600 };
enum MemoryKind { PAGEABLE = 0, PINNED = 1, DEVICE = 2 };  // as in cudaMemoryType
enum Counter { LAUNCHES, SORTS, WAITS, COPIES, COUNTERS };
constexpr size_t QUEUE_LENGTH = 1024, POISONED_BYTES = 1 << 26, PARAMETER_BYTES = 4096;

struct Allocation {
    size_t size;
    MemoryKind kind;
    int device;
};

struct Stream {
    std::deque<std::function<void()>> queue;
    size_t finished = 0;

    size_t queued() const { return finished + queue.size(); }
    void run_until(size_t count) {
        while (finished < count) {
            auto work = std::move(queue.front());
            queue.pop_front();
            finished++;
            work();
        }
    }
};

struct Event {
    Stream* stream;
    size_t count;
};

// Nothing here has a destructor that runs at exit, because CuPy frees memory after that.
auto& mutex = *new std::recursive_mutex;
auto& allocations = *new std::map<const char*, Allocation>;
auto& streams = *new std::vector<Stream*>{new Stream};
size_t used_bytes, total_bytes = size_t(16) << 30;
bool is_idle;
long all_counts[COUNTERS];
thread_local long own_counts[COUNTERS];
thread_local int current_device;
thread_local Stream* blas_stream;

using Lock = std::lock_guard<std::recursive_mutex>;

void count(Counter counter) {
    Lock lock(mutex);
    all_counts[counter]++, own_counts[counter]++;
}

// The handles 0, 1 and 2 are CUDA's default streams.
Stream* resolved(Stream* stream) { return size_t(stream) > 2 ? stream : streams[0]; }

Status enqueue(Stream* stream, std::function<void()> work) {
    Lock lock(mutex);
    if (is_idle) return SUCCESS;
    stream = resolved(stream);
    stream->queue.push_back(std::move(work));
    if (stream->queue.size() > QUEUE_LENGTH) stream->run_until(stream->finished + 1);
    return SUCCESS;
}

Allocation allocation_at(const void* pointer) {
    Lock lock(mutex);
    auto address = static_cast<const char*>(pointer);
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return {};
    auto& [start, found] = *--after;
    return address < start + found.size ? found : Allocation{};
}

Status allocate(void** pointer, size_t size, MemoryKind kind) {
    Lock lock(mutex);
    if (kind == DEVICE && used_bytes + size > total_bytes) return OUT_OF_MEMORY;
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) return OUT_OF_MEMORY;
    if (!is_idle) memset(pages, 0xFF, std::min(size, POISONED_BYTES));  // NaN as a float, and −1 as an index
    allocations[static_cast<char*>(pages)] = {size, kind, current_device};
    used_bytes += kind == DEVICE ? size : 0;
    *pointer = pages;
    return SUCCESS;
}

struct Matrices {
    int transposes_a, transposes_b, m, n, k;
    float alpha, beta;
    const float *a, *b;
    float* c;
    long lda, ldb, ldc;
};

// c = alpha·a·b + beta·c, where matrices lie column by column.
Status multiply(Matrices x) {
    if (x.lda < std::max(1, x.transposes_a ? x.k : x.m) || x.ldb < std::max(1, x.transposes_b ? x.n : x.k) || x.ldc < std::max(1, x.m))
        return BAD_MATRIX;
    return enqueue(blas_stream, [x] {
        for (long column = 0; column < x.n; column++) {
            for (long row = 0; row < x.m; row++) {
                float sum = 0, &out = x.c[row + column * x.ldc];
                for (long i = 0; i < x.k; i++)
                    sum += x.a[x.transposes_a ? i + row * x.lda : row + i * x.lda] * x.b[x.transposes_b ? column + i * x.ldb : i + column * x.ldb];
                out = x.beta ? x.alpha * sum + x.beta * out : x.alpha * sum;
            }
        }
    });
}

}  // namespace

extern "C" {

// The emulator's own controls.

int succeed() { return SUCCESS; }
void count_sort() { count(SORTS); }
long* counts_of(bool this_thread) { return this_thread ? own_counts : all_counts; }
void set_idle(bool idle) { is_idle = idle; }
size_t bytes_in_use() { return used_bytes; }
size_t exchange_total_bytes(size_t bytes) { return std::exchange(total_bytes, bytes); }

// Devices. There are two, unless CUDA_VISIBLE_DEVICES lists others, and they share one memory.

int cudaGetDeviceCount(int* found) {
    const char* listed = getenv("CUDA_VISIBLE_DEVICES");
    *found = !listed ? 2 : !*listed ? 0 : 1 + std::count(listed, listed + strlen(listed), ',');
    return *found ? SUCCESS : NO_DEVICE;
}
int cudaGetDevice(int* device) { return *device = current_device, SUCCESS; }
int cuCtxGetDevice(int* device) { return cudaGetDevice(device); }
int cudaSetDevice(int device) { return current_device = device, SUCCESS; }
int cudaDeviceCanAccessPeer(int* can, int, int) { return *can = 0, SUCCESS; }
int cuCtxGetCurrent(void** context) { return *context = &current_device, SUCCESS; }
int cudaDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
int cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }
const char* cudaGetErrorName(int status) {
    return status == OUT_OF_MEMORY ? "cudaErrorMemoryAllocation" : status == NO_DEVICE ? "cudaErrorNoDevice" : "cudaErrorUnknown";
}
const char* cudaGetErrorString(int) { return "reported by the emulator"; }

int cudaDeviceGetAttribute(int* value, int attribute, int) {
    // An H100's threads in a block, shared memory, warp size, multiprocessors and major compute capability.
    static const std::map<int, int> known{{1, 1024}, {8, 48 << 10}, {10, 32}, {16, 132}, {75, 9}};
    return *value = known.count(attribute) ? known.at(attribute) : 0, SUCCESS;
}

// The start of CUDA 13's cudaDeviceProp. CuPy wants only the warp size from it.
struct DeviceProperties {
    char name[256], identity[28];
    size_t global_bytes, shared_bytes;
    int registers, warp_size;
};
int cudaGetDeviceProperties(DeviceProperties* properties, int) { return *properties = {"emulated", "", 0, 0, 0, 32}, SUCCESS; }

// Streams and events.

int cudaStreamCreate(Stream** stream) { return *stream = streams[0], SUCCESS; }  // It keeps order with the default one.
int cudaStreamCreateWithFlags(Stream** stream, unsigned non_blocking) {
    Lock lock(mutex);
    return *stream = non_blocking ? streams.emplace_back(new Stream) : streams[0], SUCCESS;
}
int cudaStreamCreateWithPriority(Stream** stream, unsigned flags, int) { return cudaStreamCreateWithFlags(stream, flags); }
int cudaStreamIsCapturing(Stream*, int* status) { return *status = 0, SUCCESS; }

int cudaEventCreateWithFlags(Event** event, unsigned) { return *event = new Event{streams[0], 0}, SUCCESS; }
int cudaEventDestroy(Event* event) { return delete event, SUCCESS; }
int cudaEventRecord(Event* event, Stream* stream) {
    Lock lock(mutex);
    return *event = {resolved(stream), resolved(stream)->queued()}, SUCCESS;
}
int cudaEventQuery(Event* event) {
    Lock lock(mutex);
    return event->stream->finished >= event->count ? SUCCESS : NOT_READY;
}
int cudaStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    return enqueue(stream, [recorded = *event] { recorded.stream->run_until(recorded.count); });
}
int cudaEventSynchronize(Event* event) {
    Lock lock(mutex);
    if (event->stream->finished < event->count) count(WAITS);
    return event->stream->run_until(event->count), SUCCESS;
}
int cudaStreamSynchronize(Stream* stream) {
    Event now;
    return cudaEventRecord(&now, stream), cudaEventSynchronize(&now);
}
int cudaDeviceSynchronize() {
    Lock lock(mutex);
    count(WAITS);
    for (Stream* stream : streams) stream->run_until(stream->queued());
    return SUCCESS;
}

// Memory.

int cudaMalloc(void** pointer, size_t size) { return allocate(pointer, size, DEVICE); }
int cudaHostAlloc(void** pointer, size_t size, unsigned) { return allocate(pointer, size, PINNED); }
int cudaFree(char* pointer) {
    if (!pointer) return SUCCESS;
    Lock lock(mutex);
    cudaDeviceSynchronize();
    Allocation freed = allocations.extract(pointer).mapped();
    used_bytes -= freed.kind == DEVICE ? freed.size : 0;
    return munmap(pointer, freed.size);
}
int cudaFreeHost(char* pointer) { return cudaFree(pointer); }
int cudaMemGetInfo(size_t* free, size_t* total) { return *free = total_bytes - used_bytes, *total = total_bytes, SUCCESS; }

struct PointerAttributes {
    int kind, device;
    const void *on_device, *on_host;
};
int cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
    Allocation found = allocation_at(pointer);
    *attributes = {found.kind, found.device, found.kind == PAGEABLE ? nullptr : pointer, found.kind == DEVICE ? nullptr : pointer};
    return SUCCESS;
}

// As in CUDA, a copy has read or written pageable memory by the time that the call returns.
int cudaMemcpyAsync(void* target, const char* source, size_t size, int, Stream* stream) {
    count(COPIES);
    if (allocation_at(source).kind == PAGEABLE)
        return enqueue(stream, [target, bytes = std::string(source, size)] { bytes.copy(static_cast<char*>(target), bytes.size()); });
    MemoryKind kind = allocation_at(target).kind;
    if (is_idle && kind != DEVICE) memset(target, 0, size);
    enqueue(stream, [=] { memmove(target, source, size); });
    return kind == PAGEABLE ? cudaStreamSynchronize(stream) : SUCCESS;
}
int cudaMemcpy(void* target, const char* source, size_t size, int kind) {
    return cudaMemcpyAsync(target, source, size, kind, nullptr), cudaStreamSynchronize(nullptr);
}
int cudaMemsetAsync(void* target, int byte, size_t size, Stream* stream) {
    count(LAUNCHES);
    return enqueue(stream, [=] { memset(target, byte, size); });
}

// Kernels. A module's image is the path of a shared library.

int cuModuleLoadData(void** module, const char* path) {
    if ((*module = dlopen(path, RTLD_NOW))) return SUCCESS;
    fprintf(stderr, "emulated GPU: %s\n", dlerror());
    return INVALID_VALUE;
}
int cuModuleGetFunction(void** entry, void* module, const char* name) {
    return (*entry = dlsym(module, (std::string(name) + "_entry").c_str())) ? SUCCESS : INVALID_VALUE;
}
int cuFuncGetAttribute(int* value, int attribute, Entry*) { return *value = attribute ? 0 : 1024, SUCCESS; }  // 0 is the most threads.
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_UNKNOWN", SUCCESS; }
int cuGetErrorString(int status, const char** text) { return *text = cudaGetErrorString(status), SUCCESS; }

int cuLaunchKernel(Entry* entry, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                   unsigned block_z, unsigned, Stream* stream, char** arguments, void**) {
    if (!blocks || !threads || threads > 1024 || grid_y * grid_z * block_y * block_z != 1) return INVALID_VALUE;
    count(LAUNCHES);
    std::vector<std::string> values;
    size_t bytes = 0;
    for (size_t i = 0; entry->sizes[i]; bytes += entry->sizes[i++]) values.emplace_back(arguments[i], entry->sizes[i]);
    if (bytes > PARAMETER_BYTES) return INVALID_VALUE;
    return enqueue(stream, [=, values = std::move(values)]() mutable {
        std::vector<void*> pointers;
        for (std::string& value : values) pointers.push_back(value.data());
        run_kernel(entry, pointers.data(), blocks, threads);
    });
}

// cuBLAS, for float32 alone, which is its data type 0.

int cublasCreate(void** handle) { return *handle = &blas_stream, SUCCESS; }
int cublasSetStream(void*, Stream* stream) { return blas_stream = stream, SUCCESS; }

int cublasGemmStridedBatchedEx(void*, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha,
                               const float* a, int type, int lda, long long a_step, const float* b, int, int ldb,
                               long long b_step, const float* beta, float* c, int, int ldc, long long c_step, int products) {
    if (type) return UNSUPPORTED_TYPE;
    count(LAUNCHES);
    for (int i = 0; i < products; i++)
        if (int status = multiply({transposes_a, transposes_b, m, n, k, *alpha, *beta, a + i * a_step, b + i * b_step, c + i * c_step, lda, ldb, ldc}))
            return status;
    return SUCCESS;
}
int cublasGemmEx(void* handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha, const float* a,
                 int type, int lda, const float* b, int, int ldb, const float* beta, float* c, int, int ldc) {
    return cublasGemmStridedBatchedEx(handle, transposes_a, transposes_b, m, n, k, alpha, a, type, lda, 0, b, type, ldb, 0, beta, c, type, ldc, 0, 1);
}
int cublasSgemm(void* handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha, const float* a,
                int lda, const float* b, int ldb, const float* beta, float* c, int ldc) {
    return cublasGemmEx(handle, transposes_a, transposes_b, m, n, k, alpha, a, 0, lda, b, 0, ldb, beta, c, 0, ldc);
}
}
