/* The all-gather across all hosts, and the memory for a result that the library allocates. */
#pragma once

#include "collective/match.h"

/* Fills in `gathered`, and returns its data; or NULL. */
char *gang_gathered_allocate(struct gang_gathered *gathered, size_t count, enum gang_type type,
                             struct gang_error *error);

/* Makes room for an all-gather's result, and notes in `group->offsets` where each block starts. */
char *gang_gather_prepare(const struct gang_group *group, const struct gang_match *match,
                          struct gang_gathered *gathered, struct gang_error *error);

/* Gives every rank all blocks of `data`, as `group->offsets` lays them out. Each has its own. */
int gang_gather_blocks(struct gang_group *group, char *data, struct gang_error *error);

int gang_gather_execute(struct gang_group *group, const struct gang_match *match,
                        const struct gang_operation *operation, struct gang_error *error);
