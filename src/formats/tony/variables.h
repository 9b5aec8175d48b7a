/* The variables that TonY gives a task. */
#pragma once

#include "spec/job.h"

/* Adds them to a resolved job, as templates. `framework` is that of tony.application.framework. */
void gang_tony_add_variables(struct gang_job *job, const char *framework);
