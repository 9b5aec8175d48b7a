#include "cli/credentials.h"

#include "base/error.h"
#include "base/json.h"
#include "fs/hdfs/token.h"

#include <stdlib.h>

int gang_cli_read_credentials(struct gang_key *secret, struct gang_error *error)
{
    json_auto_t *secrets =
        gang_tokens_read_secrets(getenv("HADOOP_TOKEN_FILE_LOCATION") ?: "", error);
    if (secrets && !gang_key_parse(secret, gang_json_text(secrets, "gangline")))
        return gang_fail(error, "the container's credentials lack the job's secret");
    return secrets ? 0 : -1;
}
