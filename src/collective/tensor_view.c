#include "collective/tensor_view.h"

#include "base/memory.h"
#include "collective/reduce.h"

#include <string.h>

struct gang_view gang_view_inputs(const struct gang_operation *operation)
{
    struct gang_view view = {.tensors = operation->tensors,
                             .item = gang_types[operation->type].size,
                             .copy = gang_kernels_choose()->copy};
    for (size_t i = 0; i < operation->tensor_count; i++)
        view.size += operation->tensors[i].count * view.item;
    return view;
}

struct gang_view gang_view_outputs(const struct gang_operation *operation)
{
    struct gang_view view = gang_view_inputs(operation);
    view.outputs = true;
    return view;
}

struct gang_view gang_view_flat(void *bytes, size_t size)
{
    return (struct gang_view){.flat = bytes, .size = size, .copy = gang_kernels_choose()->copy};
}

char *gang_view_at(struct gang_view *view, size_t offset, size_t *size)
{
    if (!view->tensors)
        return view->flat + offset;
    const struct gang_tensor *tensors = view->tensors;
    while (offset < view->start)
        view->start -= tensors[--view->index].count * view->item;
    while (offset >= view->start + tensors[view->index].count * view->item)
        view->start += tensors[view->index++].count * view->item;
    const struct gang_tensor *tensor = &tensors[view->index];
    *size = GANG_MIN(*size, view->start + tensor->count * view->item - offset);
    return (char *)(view->outputs ? tensor->output : tensor->input) + (offset - view->start);
}

char *gang_view_whole(struct gang_view *view)
{
    size_t size = view->size;
    char *start = gang_view_at(view, 0, &size);
    return size == view->size ? start : NULL;
}

void gang_view_read(struct gang_view *view, size_t offset, void *out, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = size - done;
        const char *from = gang_view_at(view, offset + done, &part);
        if (from != (char *)out + done)
            view->copy((char *)out + done, from, part);
    }
}

void gang_view_write(struct gang_view *view, size_t offset, const void *in, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = size - done;
        char *to = gang_view_at(view, offset + done, &part);
        view->copy(to, (const char *)in + done, part);
    }
}

/* By memcpy, which writes a whole large tensor past the cache. */
void gang_view_copy(struct gang_view *to, struct gang_view *from)
{
    for (size_t done = 0, part; done < to->size; done += part) {
        part = to->size - done;
        char *place = gang_view_at(to, done, &part);
        const char *source = gang_view_at(from, done, &part);
        if (source != place)
            memcpy(place, source, part);
    }
}
