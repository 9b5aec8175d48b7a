/* Making sure that ranks which divide a dataset between them have named the same files.
 *
 * If each named files of its own, each would read only its shard of those, and the rest would be
 * read by nobody. So the n-th dataset that one rank divides must be the n-th of every other. The
 * coordinator keeps the first digest that it gets for each n, and no rank waits for another. */
#pragma once

#include "data/dataset.h"

struct gang_files_digest {
    char hex[33];
};

/* Of the files' names and sizes, and of `more`. It leaves out their folders, since each rank may
 * have a copy of its own. */
struct gang_files_digest gang_files_digest(const struct gang_fs_listing *files,
                                           struct gang_slice more);

/* Call it when a rank first uses a dataset by its default shard. Outside a job it does nothing. */
GANG_API int gang_dataset_check_shared(const struct gang_dataset *dataset, size_t rank,
                                       struct gang_error *error);
