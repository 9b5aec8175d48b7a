/* The readers as two TensorFlow ops. GanglineOpen begins a pass, and gives a tensor that stands for
 * it; GanglineNext gives its next batch. The pass ends when TensorFlow frees that tensor, as it
 * does when an iterator is dropped. */
#include "base/memory.h"
#include "data/reader_spec.h"
#include "tensorflow/status.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

enum {
    TENSOR_ALIGNMENT = 64 /* TensorFlow would copy memory that has less, and free it at once */
};

static const struct {
    TF_DataType type;
    size_t size;
} types[] = {
    [GANG_COLUMN_INT8] = {TF_INT8, 1},
    [GANG_COLUMN_UINT8] = {TF_UINT8, 1},
    [GANG_COLUMN_INT16] = {TF_INT16, 2},
    [GANG_COLUMN_UINT16] = {TF_UINT16, 2},
    [GANG_COLUMN_INT32] = {TF_INT32, 4},
    [GANG_COLUMN_UINT32] = {TF_UINT32, 4},
    [GANG_COLUMN_INT64] = {TF_INT64, 8},
    [GANG_COLUMN_UINT64] = {TF_UINT64, 8},
    [GANG_COLUMN_FLOAT32] = {TF_FLOAT, 4},
    [GANG_COLUMN_FLOAT64] = {TF_DOUBLE, 8},
    [GANG_COLUMN_BOOL] = {TF_BOOL, 1},
    [GANG_COLUMN_TEXT] = {TF_STRING, sizeof(TF_TString)},
    [GANG_COLUMN_BYTES] = {TF_STRING, sizeof(TF_TString)},
};

/* A graph may be copied, and outlive whatever made it, so these are kept for good. */
struct origin {
    SLIST_ENTRY(origin) next;
    char *spec;
    struct gang_dataset *dataset;
    struct gang_pass pass; /* the next */
};

struct pass {
    _Alignas(
        TENSOR_ALIGNMENT) int64_t anchor; /* the tensor's memory, by whose address it is known */
    LIST_ENTRY(pass) in_passes;
    const struct gang_dataset *dataset;
    struct gang_reader *reader;
};

static pthread_mutex_t origins_lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, origin) origins;
static pthread_mutex_t passes_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pass) passes;

static struct origin *find_origin(const char *spec, struct gang_error *error)
{
    struct origin *origin;
    SLIST_FOREACH(origin, &origins, next)
        if (strcmp(origin->spec, spec) == 0)
            return origin;
    struct origin fresh = {.dataset = gang_reader_spec_open(spec, error)};
    if (fresh.dataset && gang_reader_spec_pass(spec, &fresh.pass, error) == 0) {
        if ((fresh.spec = strdup(spec)) && (origin = malloc(sizeof *origin))) {
            *origin = fresh;
            SLIST_INSERT_HEAD(&origins, origin, next);
            return origin;
        }
        gang_fail_memory(error);
    }
    free(fresh.spec);
    gang_dataset_close(fresh.dataset);
    return NULL;
}

static struct pass *begin_pass(const char *spec, struct gang_error *error)
{
    struct gang_pass settings;
    pthread_mutex_lock(&origins_lock);
    struct origin *origin = find_origin(spec, error);
    if (origin) {
        settings = origin->pass;
        origin->pass.epoch++;
    }
    pthread_mutex_unlock(&origins_lock);

    struct gang_reader *reader =
        origin ? gang_reader_open(origin->dataset, &settings, error) : NULL;
    struct pass *pass = reader ? aligned_alloc(TENSOR_ALIGNMENT, sizeof *pass) : NULL;
    if (!pass) {
        if (reader)
            gang_fail_memory(error);
        gang_reader_close(reader);
        return NULL;
    }
    pthread_mutex_lock(&passes_lock);
    *pass = (struct pass){.dataset = origin->dataset, reader};
    LIST_INSERT_HEAD(&passes, pass, in_passes);
    pthread_mutex_unlock(&passes_lock);
    return pass;
}

static void end_pass(void *data, size_t size, void *argument)
{
    struct pass *pass = data;
    pthread_mutex_lock(&passes_lock);
    LIST_REMOVE(pass, in_passes);
    pthread_mutex_unlock(&passes_lock);
    gang_reader_close(pass->reader);
    free(pass);
}

static void run_open(const void *kernel, TF_OpKernelContext *context, TF_Status *status)
{
    TF_Tensor *input = NULL;
    TF_GetInput(context, 0, &input, status);
    const TF_TString *text =
        !gang_tf_failed(status) && TF_TensorElementCount(input) == 1 ? TF_TensorData(input) : NULL;
    GANG_AUTO_FREE char *spec =
        text ? strndup(TF_StringGetDataPointer(text), TF_StringGetSize(text)) : NULL;
    TF_DeleteTensor(input);
    struct gang_error error;
    struct pass *pass = begin_pass(spec ? spec : "", &error);
    if (!pass) {
        gang_tf_fail(status, &error);
        return;
    }
    TF_Tensor *tensor = TF_NewTensor(TF_INT64, NULL, 0, pass, sizeof pass->anchor, end_pass, NULL);
    TF_SetOutput(context, 0, tensor, status);
    TF_DeleteTensor(tensor);
}

/* Sets the next output to a vector of these values, or to an empty one. */
static void put(TF_OpKernelContext *context, int *index, enum gang_column_type type,
                struct gang_values values, TF_Status *status)
{
    if (!gang_tf_failed(status) && (*index >= TF_NumOutputs(context) ||
                                    TF_ExpectedOutputDataType(context, *index) != types[type].type))
        TF_SetStatus(status, TF_FAILED_PRECONDITION,
                     "the files' columns have changed since to_tf() was called");
    if (gang_tf_failed(status))
        return;
    size_t size = values.count * types[type].size;
    TF_Tensor *tensor = TF_AllocateOutput(context, (*index)++, types[type].type,
                                          &(int64_t){(int64_t)values.count}, 1, size, status);
    void *out = gang_tf_failed(status) || !size ? NULL : TF_TensorData(tensor);
    if (out && types[type].type != TF_STRING)
        memcpy(out, values.data, size);
    for (size_t i = 0; out && types[type].type == TF_STRING && i < values.count; i++)
        TF_StringCopy((TF_TString *)out + i, (const char *)values.data + values.offsets[i],
                      (size_t)(values.offsets[i + 1] - values.offsets[i]));
    TF_DeleteTensor(tensor);
}

static void tell_of_skipped(const struct gang_reader *reader)
{
    struct gang_tally tally;
    gang_reader_tally(reader, &tally);
    if (tally.bad_rows || tally.hollow_rows)
        fprintf(stderr,
                "gangline: warning: skipped %" PRIu64 " bad rows, and %" PRIu64
                " of only separators\n",
                tally.bad_rows, tally.hollow_rows);
}

static void give_batch(const struct pass *pass, TF_OpKernelContext *context, TF_Status *status)
{
    struct gang_batch batch;
    struct gang_error error;
    int more = gang_reader_next(pass->reader, &batch, &error);
    if (more < 0)
        gang_tf_fail(status, &error);
    if (more == 0)
        tell_of_skipped(pass->reader);
    int index = 0;
    put(context, &index, GANG_COLUMN_BOOL, (struct gang_values){&(bool){more > 0}, 1}, status);
    size_t count;
    const struct gang_column *columns = gang_dataset_columns(pass->dataset, &count);
    for (size_t i = 0; i < count; i++) {
        struct gang_values values = more > 0 ? batch.columns[i] : (struct gang_values){0};
        put(context, &index, columns[i].type, values, status);
        if (columns[i].is_ragged)
            put(context, &index, GANG_COLUMN_INT64,
                (struct gang_values){values.splits, more > 0 ? batch.rows + 1 : 0}, status);
    }
}

static void run_next(const void *kernel, TF_OpKernelContext *context, TF_Status *status)
{
    TF_Tensor *input = NULL;
    TF_GetInput(context, 0, &input, status);
    if (gang_tf_failed(status))
        return;
    struct pass *pass;
    pthread_mutex_lock(&passes_lock);
    LIST_FOREACH(pass, &passes, in_passes)
        if (pass == TF_TensorData(input))
            break;
    pthread_mutex_unlock(&passes_lock);
    if (pass)
        give_batch(pass, context, status);
    else
        TF_SetStatus(status, TF_FAILED_PRECONDITION,
                     "a pass over the files cannot be copied or restored; make a new iterator");
    TF_DeleteTensor(input);
}

static void compute_open(void *kernel, TF_OpKernelContext *context)
{
    gang_tf_compute(run_open, kernel, context);
}

static void compute_next(void *kernel, TF_OpKernelContext *context)
{
    gang_tf_compute(run_next, kernel, context);
}

__attribute__((constructor)) static void register_ops(void)
{
    static const struct {
        const char *name, *input, *outputs[2], *attribute;
        void (*compute)(void *kernel, TF_OpKernelContext *context);
    } ops[] = {
        {"GanglineOpen", "request: string", {"handle: int64"}, NULL, compute_open},
        {"GanglineNext",
         "handle: int64",
         {"more: bool", "values: types"},
         "types: list(type)",
         compute_next},
    };
    TF_Status *status = TF_NewStatus();
    for (size_t i = 0; i < GANG_COUNT(ops); i++) {
        TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder(ops[i].name);
        if (ops[i].attribute)
            TF_OpDefinitionBuilderAddAttr(op, ops[i].attribute);
        TF_OpDefinitionBuilderAddInput(op, ops[i].input);
        for (size_t j = 0; j < GANG_COUNT(ops[i].outputs) && ops[i].outputs[j]; j++)
            TF_OpDefinitionBuilderAddOutput(op, ops[i].outputs[j]);
        TF_OpDefinitionBuilderSetIsStateful(op, true);
        TF_OpDefinitionBuilderSetShapeInferenceFunction(op,
                                                        TF_ShapeInferenceContextSetUnknownShape);
        TF_RegisterOpDefinition(op, status);
        TF_RegisterKernelBuilder(
            ops[i].name, TF_NewKernelBuilder(ops[i].name, "CPU", NULL, ops[i].compute, NULL),
            status);
    }
    TF_DeleteStatus(status);
}
