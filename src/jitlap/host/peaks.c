// Prints this CPU's most fp32 operations a second, and then its most bytes a second for each size of data given.
// usage: peaks THREADS BYTES...
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define WIDTH 64
#define CHAINS 24
#elif defined(__AVX__)
#define WIDTH 32
#define CHAINS 12
#elif defined(__aarch64__)
#define WIDTH 16
#define CHAINS 24
#else
#define WIDTH 16
#define CHAINS 12
#endif
#define MOST_THREADS 4096
#define STEPS 500000
#define LEAST_BYTES (64L << 20)

typedef float vector __attribute__((vector_size(WIDTH)));
typedef struct { vector *data; long count; double done; } part;
static volatile float sink, start = 0.5f;

// Enough independent chains of fused multiply-adds to keep every unit busy, and few enough to stay in registers.
static void *compute(void *given) {
    vector sums[CHAINS], half = (vector){0} + start;
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = half + (float)chain;
    for (long step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * half + half;
    }
    for (int chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
    sink = sums[0][0];
    ((part *)given)->done = 2.0 * STEPS * CHAINS * (WIDTH / 4);
    return NULL;
}

// Reads several streams at once, since one alone leaves the prefetchers idle.
static void *stream(void *given) {
    part *own = given;
    long each = own->count / 8, passes = 1 + LEAST_BYTES / (own->count * WIDTH);
    vector sums[8] = {0};
    for (long pass = 0; pass < passes; pass++)
        for (long at = 0; at < each; at++) {
#pragma GCC unroll 8
            for (int lane = 0; lane < 8; lane++) sums[lane] += own->data[lane * each + at];
        }
    for (int lane = 1; lane < 8; lane++) sums[0] += sums[lane];
    sink = sums[0][0];
    own->done = 8.0 * each * WIDTH * passes;
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// The best of the tries that fit in that many seconds.
static double best(void *(*work)(void *), part *parts, int threads, double seconds) {
    static pthread_t ids[MOST_THREADS];
    double most = 0;
    for (double end = now() + seconds; now() < end;) {
        double begun = now(), done = 0;
        for (int at = 1; at < threads; at++)
            if (pthread_create(ids + at, NULL, work, parts + at)) exit(1);
        work(parts);
        for (int at = 1; at < threads; at++) pthread_join(ids[at], NULL);
        for (int at = 0; at < threads; at++) done += parts[at].done;
        double rate = done / (now() - begun);
        if (rate > most) most = rate;
    }
    return most;
}

int main(int count, char **words) {
    static part parts[MOST_THREADS];
    int threads = atoi(words[1]);
    printf("%g\n", best(compute, parts, threads, 0.4));
    for (int word = 2; word < count; word++) {
        long each = (atol(words[word]) / threads / WIDTH / 8 + 1) * 8 + 8;  // so that the streams miss each other's sets
        vector *data = aligned_alloc(WIDTH, each * threads * WIDTH);
        if (!data) return 1;
        memset(data, 63, each * threads * WIDTH);
        for (int at = 0; at < threads; at++) parts[at] = (part){data + at * each, each, 0};
        printf("%g\n", best(stream, parts, threads, 0.1));
        free(data);
    }
    return 0;
}
