#include "data/locate.h"

#include "base/memory.h"
#include "data/parse_error.h"
#include "data/simd.h"
#include "data/source.h"

#include <inttypes.h>

enum {
    FARTHEST_LINE = 1 << 30, /* past this, counting the lines would keep the user waiting */
    STEP = 256 << 10,
};

/* Shards and threads start in the middle of a file, so only now are its lines counted. */
static uint64_t find_line(const struct gang_dataset *dataset, size_t file, uint64_t offset)
{
    struct gang_error ignored;
    GANG_AUTO_SOURCE struct gang_source source = {dataset};
    GANG_AUTO_FREE char *bytes = malloc(STEP);
    if (!bytes || offset > FARTHEST_LINE || gang_source_open(&source, file, &ignored) < 0)
        return 0;
    uint64_t line = 1;
    bool after_return = false;
    for (uint64_t at = 0; at < offset;) {
        ssize_t got =
            gang_source_read(&source, at, bytes, GANG_MIN(STEP, offset - at), offset, &ignored);
        if (got <= 0)
            return 0;
        line += gang_simd()->count_breaks(bytes, (size_t)got) - (after_return && *bytes == '\n');
        after_return = bytes[got - 1] == '\r';
        at += (uint64_t)got;
    }
    return line;
}

int gang_locate_error(const struct gang_dataset *dataset, size_t file, uint64_t offset,
                      struct gang_error *error)
{
    const char *path = dataset->files.entries[file].path;
    if (error->code != GANG_ERROR_DATA)
        return -1;
    uint64_t line = dataset->format->is_text ? find_line(dataset, file, offset) : 0;
    if (line)
        return gang_fail_in(error, "%s, line %" PRIu64, path, line);
    return gang_fail_in(error, "%s, at byte %" PRIu64, path, offset);
}

int gang_fail_wrong_guess(const struct gang_dataset *dataset, size_t file, uint64_t offset,
                          struct gang_error *error)
{
    return gang_fail_as(error, GANG_ERROR_DATA,
                        "%s was split at byte %" PRIu64 ", where a record seemed to start but does "
                        "not; give %s, which reads from the start and is always right",
                        dataset->files.entries[file].path, offset,
                        gang_advise(dataset, "split", "scan").text);
}
