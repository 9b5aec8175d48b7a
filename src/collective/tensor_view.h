/* The inputs, or the outputs, of a list of tensors as one run of bytes. Algorithms work through a
 * view, so on one host fusing tensors costs no copy. */
#pragma once

#include <gangline/collective.h>

struct gang_view {
    const struct gang_tensor *tensors; /* NULL for a view of `flat` */
    char *flat;
    size_t item;
    size_t size; /* in bytes, as are all offsets */
    bool outputs;
    void *(*copy)(void *out, const void *in, size_t size); /* how it is read and written */
    size_t index, start; /* the tensor that was last used, and its offset */
};

struct gang_view gang_view_inputs(const struct gang_operation *operation);
struct gang_view gang_view_outputs(const struct gang_operation *operation);
struct gang_view gang_view_flat(void *bytes, size_t size);

/* The address of the byte at `offset`. It lowers *size to what follows that byte without a gap. */
char *gang_view_at(struct gang_view *view, size_t offset, size_t *size);

/* The whole view, if it is in one piece; else NULL. */
char *gang_view_whole(struct gang_view *view);

void gang_view_read(struct gang_view *view, size_t offset, void *out, size_t size);
void gang_view_write(struct gang_view *view, size_t offset, const void *in, size_t size);

/* Leaves out the parts that are the same memory. */
void gang_view_copy(struct gang_view *to, struct gang_view *from);
