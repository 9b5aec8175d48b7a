/* `allreduce apart|in-place SIZE...` times a float32 sum at each size, in bytes, and prints
 * "SIZE MICROSECONDS CHECKSUM" lines. The same source is built against Gangline and, with
 * -DWITH_MPI, against MPI. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef WITH_MPI
#include <mpi.h>

static int start(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static void sum(const float *in, float *out, size_t count)
{
    MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, (int)count, MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
}

#define finish MPI_Finalize
#else
#include <gangline/collective.h>

static struct gang_comm *comm;
static struct gang_error error;

static void require(bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "%s\n", error.text);
        exit(EXIT_FAILURE);
    }
}

static int start(void)
{
    comm = gang_init(&error);
    require(comm != NULL);
    return gang_rank(comm);
}

static void sum(const float *in, float *out, size_t count)
{
    require(gang_allreduce(comm, in, out, count, GANG_FLOAT32, GANG_SUM, &error) == 0);
}

#define finish gang_finalize
#endif

enum {
    BATCHES = 7,
    BYTES_PER_BATCH = 64 << 20,
    MOST_CALLS = 2000
};

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void measure(int rank, size_t size, bool in_place)
{
    size_t count = size / sizeof(float);
    float *in = aligned_alloc(64, size);
    float *out = aligned_alloc(64, size);
    if (size == 0 || !in || !out)
        exit(EXIT_FAILURE);
    for (size_t i = 0; i < count; i++)
        in[i] = (float)(i % 251 * (size_t)(rank + 1));
    memset(out, 0, size); /* in place it sums zeroes, which never overflow */

    size_t calls = BYTES_PER_BATCH / size + 1;
    calls = calls < MOST_CALLS ? calls : MOST_CALLS;
    double times[BATCHES];
    for (int batch = -1; batch < BATCHES; batch++) { /* the first warms up */
        double started = microseconds();
        for (size_t call = 0; call < calls; call++)
            sum(in_place ? out : in, out, count);
        if (batch >= 0)
            times[batch] = (microseconds() - started) / (double)calls;
    }
    qsort(times, BATCHES, sizeof *times, ascending);

    sum(in_place ? memcpy(out, in, size) : in, out, count);
    double checksum = 0;
    for (size_t i = 0; i < count; i++)
        checksum += out[i];
    if (rank == 0)
        printf("%zu %.3f %.0f\n", size, times[BATCHES / 2], checksum);
    free(in);
    free(out);
}

int main(int argc, char **argv)
{
    bool in_place = argc > 1 && strcmp(argv[1], "in-place") == 0;
    if (!in_place && (argc < 2 || strcmp(argv[1], "apart") != 0)) {
        fputs("usage: allreduce apart|in-place SIZE...\n", stderr);
        return EXIT_FAILURE;
    }
    int rank = start();
    for (int i = 2; i < argc; i++)
        measure(rank, strtoul(argv[i], NULL, 10), in_place);
    finish();
    return 0;
}
