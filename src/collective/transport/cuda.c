#include "collective/transport/cuda.h"

#include "base/memory.h"
#include "base/units.h"
#include "collective/transport/cuda_abi.h"

#include <dlfcn.h>
#include <pthread.h>

/* clang-format off */
#define EACH_FUNCTION(X)                                                                           \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain)                       \
    X(cuPointerGetAttribute) X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) X(cuCtxSynchronize)      \
    X(cuStreamCreate) X(cuStreamWaitEvent) X(cuStreamQuery) X(cuStreamSynchronize)                 \
    X(cuEventCreate) X(cuEventRecord) X(cuEventQuery) X(cuEventDestroy_v2)                         \
    X(cuMemAlloc_v2) X(cuMemFree_v2) X(cuMemcpyAsync) X(cuMemsetD8Async)
/* clang-format on */
#define DECLARE(name) __typeof__(name) *(name);
#define LOAD(name) found = found && (driver.name = dlsym(library, #name));

static struct {
    EACH_FUNCTION(DECLARE)
} driver;

/* Set once, under `opening`, and kept until the process ends. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool has_driver;
    int ordinal;
    CUcontext context;
    CUstream stream; /* NULL until the GPU is open */
} gpu;

static int check(CUresult result, const char *action, struct gang_error *error)
{
    const char *text = NULL;
    if (result == CUDA_SUCCESS)
        return 0;
    driver.cuGetErrorString(result, &text);
    return gang_fail(error, "CUDA cannot %s: %s (%d)", action, text ?: "unknown error", result);
}

static void pop_context(const bool *was_pushed)
{
    if (*was_pushed)
        driver.cuCtxPopCurrent_v2(&(CUcontext){NULL});
}

/* Until the scope ends, the calling thread works on our GPU. It belongs to the framework, which may
 * have another GPU current on it, or none. If this fails, so does the next call to the driver. */
#define ON_OUR_GPU                                                                                 \
    __attribute__((cleanup(pop_context), unused)) const bool was_pushed =                          \
        driver.cuCtxPushCurrent_v2(gpu.context) == CUDA_SUCCESS

static int load_driver(struct gang_error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    bool found = library != NULL;
    EACH_FUNCTION(LOAD)
    if (!found)
        return gang_fail(error, "cannot load NVIDIA's driver: %s", dlerror());
    if (check(driver.cuInit(0), "start", error) < 0)
        return -1;
    gpu.has_driver = true;
    return 0;
}

static int open_gpu(int ordinal, const void *address, struct gang_error *error)
{
    if (!gpu.has_driver && load_driver(error) < 0)
        return -1;
    if (ordinal < 0 &&
        check(driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                           (CUdeviceptr)address),
              "find a tensor's GPU", error) < 0)
        return -1;
    if (gpu.stream && ordinal != gpu.ordinal)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT,
                            "a tensor is on GPU %d, and this rank's collectives use GPU %d",
                            ordinal, gpu.ordinal);
    if (gpu.stream)
        return 0;

    CUdevice device;
    gpu.ordinal = ordinal;
    if (check(driver.cuDeviceGet(&device, ordinal), "find the GPU", error) < 0 ||
        check(driver.cuDevicePrimaryCtxRetain(&gpu.context, device), "open the GPU", error) < 0)
        return -1;
    ON_OUR_GPU;
    /* Without the flag, it would take turns with the default stream, which PyTorch computes on. */
    return check(driver.cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING), "make a stream",
                 error);
}

int gang_cuda_mark_ready(struct gang_gpu_place *place, const void *address,
                         struct gang_error *error)
{
    pthread_mutex_lock(&opening);
    int opened = open_gpu(place->device, address, error);
    pthread_mutex_unlock(&opening);
    if (opened < 0)
        return -1;
    ON_OUR_GPU;
    if (place->device < 0)
        return check(driver.cuCtxSynchronize(), "finish computing a tensor", error);
    CUevent event;
    if (check(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "make an event", error) < 0)
        return -1;
    place->ready = event;
    return check(driver.cuEventRecord(event, place->stream), "record an event", error);
}

void gang_cuda_forget(struct gang_gpu_place *place)
{
    if (!place->ready)
        return;
    ON_OUR_GPU;
    driver.cuEventDestroy_v2(place->ready);
    place->ready = NULL;
}

static int has_finished(CUresult answer, const char *action, struct gang_error *error)
{
    if (answer == CUDA_ERROR_NOT_READY)
        return 0;
    return check(answer, action, error) < 0 ? -1 : 1;
}

int gang_cuda_is_ready(const struct gang_gpu_place *place, struct gang_error *error)
{
    if (!place->ready)
        return 1;
    ON_OUR_GPU;
    return has_finished(driver.cuEventQuery(place->ready), "finish computing a tensor", error);
}

int gang_cuda_is_idle(struct gang_error *error)
{
    ON_OUR_GPU;
    return has_finished(driver.cuStreamQuery(gpu.stream), "finish a collective", error);
}

int gang_cuda_follow(const struct gang_gpu_place *place, struct gang_error *error)
{
    if (!place || !place->ready)
        return 0;
    ON_OUR_GPU;
    return check(driver.cuStreamWaitEvent(gpu.stream, place->ready, 0), "wait for an event", error);
}

int gang_cuda_zero(void *address, size_t size, struct gang_error *error)
{
    ON_OUR_GPU;
    return check(driver.cuMemsetD8Async((CUdeviceptr)address, 0, size, gpu.stream),
                 "clear a tensor", error);
}

static int copy_on(CUstream stream, const struct gang_tensor *tensors, size_t count,
                   size_t item_size, struct gang_error *error)
{
    ON_OUR_GPU;
    CUresult result = CUDA_SUCCESS;
    for (const struct gang_tensor *one = tensors; one < tensors + count && !result; one++)
        if (one->count)
            result = driver.cuMemcpyAsync((CUdeviceptr)one->output, (CUdeviceptr)one->input,
                                          one->count * item_size, stream);
    /* Also after a failure, since the caller may free what the earlier copies use. */
    CUresult finished = driver.cuStreamSynchronize(stream);
    return check(result ?: finished, "copy a tensor", error);
}

int gang_cuda_copy(const struct gang_gpu_place *place, const struct gang_tensor *tensors,
                   size_t count, size_t item_size, struct gang_error *error)
{
    if (gang_cuda_follow(place, error) < 0)
        return -1;
    return copy_on(gpu.stream, tensors, count, item_size, error);
}

void *gang_cuda_allocate(size_t size, struct gang_error *error)
{
    ON_OUR_GPU;
    CUdeviceptr address;
    if (check(driver.cuMemAlloc_v2(&address, GANG_MAX(size, 1)), "allocate", error) == 0)
        return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
    gang_fail_in(error, "a collective needs %s on the GPU", gang_size_label((int64_t)size).text);
    return NULL;
}

void gang_cuda_free(void *address)
{
    if (!address)
        return;
    ON_OUR_GPU;
    driver.cuMemFree_v2((CUdeviceptr)address);
}

static void free_memory_of(const struct gang_gpu_result *result)
{
    (result->is_on_gpu ? gang_cuda_free : free)(result->address);
}

int gang_gpu_result_give(struct gang_gathered *gathered, struct gang_gpu_result result,
                         size_t count, struct gang_error *error)
{
    struct gang_gpu_result *kept = malloc(sizeof *kept);
    if (!kept) {
        free_memory_of(&result);
        return gang_fail_memory(error);
    }
    *kept = result;
    *gathered = (struct gang_gathered){kept, count};
    return 0;
}

void gang_gpu_result_free(void *result)
{
    free_memory_of(result);
    free(result);
}

int gang_gpu_take(struct gang_gpu_result *result, void *target, size_t size, void *stream,
                  struct gang_error *error)
{
    int status = copy_on(stream, &(struct gang_tensor){result->address, target, size}, 1, 1, error);
    gang_gpu_result_free(result);
    return status;
}

void *gang_cuda_bind_thread(struct gang_error *error)
{
    if (check(driver.cuCtxPushCurrent_v2(gpu.context), "use the GPU", error) < 0)
        return NULL;
    return gpu.stream;
}
