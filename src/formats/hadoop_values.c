#include "formats/hadoop_values.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/override.h"

#include <ctype.h>
#include <string.h>

#define IMAGE_VARIABLE "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"

json_t *gang_hadoop_split(const char *list)
{
    json_t *items = json_array();
    for (size_t length; list && *(list += strspn(list, ", \t\r\n")); list += length) {
        size_t kept = length = strcspn(list, ",");
        while (isspace((unsigned char)list[kept - 1]))
            kept--;
        json_array_append_new(items, gang_json_bytes(list, kept));
    }
    return items;
}

int gang_hadoop_set_variable(struct gang_job *job, const char *place, const char *assignment,
                             struct gang_error *error)
{
    GANG_AUTO_FREE char *whole =
        gang_format("%s%s", assignment, strchr(assignment, '=') ? "" : "=");
    if (!gang_text_starts(whole, IMAGE_VARIABLE "="))
        return gang_job_override(job, place, "env", whole, error);
    GANG_AUTO_FREE char *image_place = gang_format("%s " IMAGE_VARIABLE, place);
    return gang_job_override(job, image_place, "image", whole + strlen(IMAGE_VARIABLE "="), error);
}
