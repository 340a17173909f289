/* Counters that threads share, and sleeping until one changes. Cython can spell neither. */
#pragma once
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define atomic_read(counter) __atomic_load_n(counter, __ATOMIC_SEQ_CST)
#define atomic_add(counter, amount) ((void)__atomic_fetch_add(counter, amount, __ATOMIC_SEQ_CST))

/* Adds 1 if the counter is still at `seen`, and says whether it was. */
static inline int atomic_claim(int64_t *counter, int64_t seen) {
    return __atomic_compare_exchange_n(counter, &seen, seen + 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

typedef struct {
    int64_t value __attribute__((aligned(128)));
    int64_t sleepers __attribute__((aligned(128)));
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Tally;

static inline void open_tally(Tally *tally) {
    tally->value = tally->sleepers = 0;
    pthread_mutex_init(&tally->lock, NULL);
    pthread_cond_init(&tally->changed, NULL);
}

static inline void close_tally(Tally *tally) {
    pthread_mutex_destroy(&tally->lock);
    pthread_cond_destroy(&tally->changed);
}

static inline void add_to_tally(Tally *tally, int64_t amount) {
    atomic_add(&tally->value, amount);
    if (atomic_read(&tally->sleepers)) {
        pthread_mutex_lock(&tally->lock);
        pthread_mutex_unlock(&tally->lock);
        pthread_cond_broadcast(&tally->changed);
    }
}

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Spins for up to `patience` nanoseconds, and says whether the tally has left `seen`. */
static inline int watch_tally(Tally *tally, int64_t seen, int64_t patience) {
    for (int64_t deadline = nanoseconds() + patience; atomic_read(&tally->value) == seen;) {
        if (nanoseconds() > deadline) return 0;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    }
    return 1;
}

/* Sleeps for up to `patience` nanoseconds, or until the tally leaves `seen`. */
static inline void sleep_on_tally(Tally *tally, int64_t seen, int64_t patience) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + patience) / 1000000000;
    until.tv_nsec = (until.tv_nsec + patience) % 1000000000;
    pthread_mutex_lock(&tally->lock);
    atomic_add(&tally->sleepers, 1);
    if (atomic_read(&tally->value) == seen) pthread_cond_timedwait(&tally->changed, &tally->lock, &until);
    atomic_add(&tally->sleepers, -1);
    pthread_mutex_unlock(&tally->lock);
}
