/* A task's environment. From the weakest to the strongest: Gangline's defaults, such as thread
 * counts; what the agent inherited; the task's place in the gang; and the job's `env`. */
#pragma once

#include "base/error.h"
#include "wire/messages.h"

#include <jansson.h>

/* An array for exec, made from the coordinator's order to start. `task_server` is the task server's
 * endpoint. */
char **gang_environment_create(const struct gang_message_start *order, const char *task_server);
void gang_environment_destroy(char **environment);

const char *gang_environment_get(char *const *environment, const char *name);

/* Fails if a packed environment was shipped that is none. */
int gang_environment_check(struct gang_error *error);

/* The order's command as a new array, with $(NAME) taken from the environment if it asks for that.
 */
json_t *gang_environment_command(char *const *environment, const struct gang_message_start *order);

/* An order may give a variable as a list of pieces. This makes each such one a text. */
void gang_environment_join(json_t *env);
