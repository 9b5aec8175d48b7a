/* Whether another launcher has started several copies of this process. */
#pragma once

#include <gangline/error.h>

#include <jansson.h>

/* If so, it adds "launcher", "copies" and "sign" to a job's setting. */
void gang_launcher_detect(json_t *setting);

/* The launcher's name or NULL, for the Python package. */
GANG_API const char *gang_launcher_name(void);
