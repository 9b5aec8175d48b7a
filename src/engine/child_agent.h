/* An agent as a child of this process, which is how the local engine and a task's pod run it.
 */
#pragma once

#include "base/error.h"
#include "base/units.h"

#include <jansson.h>
#include <sys/types.h>

/* Returns the pid of its guard, which the caller reaps. `arguments` are as in struct gang_slot, and
 * `secret` is in hexadecimal. `folder` may be NULL, to stay in ours. `output` becomes its
 * standard output, or is -1. */
pid_t gang_child_start(const json_t *arguments, const char *secret, const char *folder, int output,
                       struct gang_error *error);

/* Why its slot has ended, from its guard's gang_exit_code; "" for 0. */
struct gang_label gang_child_reason(int exit_code);
