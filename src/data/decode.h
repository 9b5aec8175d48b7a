/* The stages that a stream goes through: a decompressor, and then iconv. */
#pragma once

#include "data/source.h"

/* Sets source->stream by the file's first bytes. Where text is wanted, it refuses binary data. */
int gang_stages_create(struct gang_source *source, struct gang_error *error);

/* Gives fewer bytes than `size` only at the end. */
ssize_t gang_stage_read(struct gang_stage *stage, char *buffer, size_t size,
                        struct gang_error *error);

/* Also those before it. */
void gang_stage_destroy(struct gang_stage *stage);
