/* The job's secret in a Hadoop container, where it travels among the container's credentials. */
#pragma once

#include "wire/session.h"

int gang_cli_read_credentials(struct gang_key *secret, struct gang_error *error);
