#include "data/boundary.h"

#include "base/memory.h"
#include "data/file_start.h"
#include "data/locate.h"
#include "data/parse_error.h"
#include "data/scanner.h"

enum {
    FIRST_LOOK = 16 << 10,
    REACH = 128 << 10,    /* how far past a guess it looks for a sign that it is wrong */
    RECORDS_REACHED = 16, /* or as far as so many of the misleading ones that it has seen */
    FRAMING = 64,
};

static int guess(struct gang_source *source, uint64_t *offset, struct gang_error *error)
{
    const struct gang_dataset *dataset = source->dataset;
    uint64_t size = source->reader->status.size;
    size_t limit = dataset->record_limit + FRAMING;
    size_t reach = GANG_MIN(limit, GANG_MAX(REACH, RECORDS_REACHED * dataset->misleading_size));
    GANG_AUTO_WINDOW struct gang_window window = {0};
    for (size_t seen = 0, step = FIRST_LOOK;; step = seen < REACH ? REACH : seen / 2) {
        if (gang_window_read(&window, source, *offset + seen, step, *offset + seen + step, error) <
            0)
            return -1;
        seen = gang_window_bytes(&window).size;
        bool ends_file = *offset + seen == size;
        struct gang_guess_result result =
            dataset->format->guess(dataset, gang_window_bytes(&window), ends_file);
        bool is_found = result.position != SIZE_MAX;
        if (ends_file || (is_found && (result.is_sure || seen - result.position >= reach))) {
            *offset += is_found ? result.position : seen;
            return 0;
        }
        if (!is_found && seen > limit) {
            struct gang_parse parse = {dataset};
            gang_parse_fail_too_long(&parse, 0);
            *error = parse.error;
            return gang_locate_error(dataset, source->file, *offset, error);
        }
    }
}

static int find_boundary(struct gang_source *source, const struct gang_plan *plan, uint64_t start,
                         uint64_t *offset, struct gang_error *error)
{
    *offset = GANG_MAX(*offset, start);
    bool is_known = plan->is_exact || *offset == start || *offset == source->reader->status.size;
    return is_known ? 0 : guess(source, offset, error);
}

int gang_stretch_find(struct gang_stretch *stretch, struct gang_source *source,
                      const struct gang_plan *plan, size_t span, struct gang_error *error)
{
    const struct gang_dataset *dataset = source->dataset;
    struct gang_span rough = plan->spans[span];
    struct gang_head head;
    *stretch = (struct gang_stretch){rough.file};
    if (gang_dataset_head(dataset, rough.file, &head, error) < 0)
        return -1;
    if (head.is_stream && rough.begin > 0)
        return 0;
    if (head.is_stream) {
        *stretch = (struct gang_stretch){rough.file, head.start, UINT64_MAX, true, true};
        return gang_source_open(source, rough.file, error);
    }
    if (gang_source_open_plain(source, rough.file, error) < 0 ||
        find_boundary(source, plan, head.start, &rough.begin, error) < 0 ||
        find_boundary(source, plan, head.start, &rough.end, error) < 0)
        return -1;
    if (rough.begin > rough.end)
        return gang_fail_wrong_guess(dataset, rough.file, rough.end, error);
    *stretch = (struct gang_stretch){
        rough.file, rough.begin, rough.end, .ends_file = rough.end == source->reader->status.size,
        .begins_at_guess = !plan->is_exact && rough.begin > head.start};
    return 0;
}

/* The boundary is the start of the record that `offset` lies in. */
static int scan_to(struct gang_scanner *scanner, struct gang_source *source, uint64_t *offset,
                   struct gang_error *error)
{
    if (*offset == source->reader->status.size)
        return 0;
    while (gang_scanner_position(scanner) < *offset)
        if (gang_scanner_read(scanner, source, *offset, error) < 0 ||
            gang_scanner_parse(scanner, GANG_ENDS_ANYWHERE, NULL, error) < 0)
            return -1;
    scanner->wanted = 0;
    if (gang_scanner_parse(scanner, GANG_ENDS_ANYWHERE, NULL, error) < 0)
        return -1;
    *offset = scanner->offset;
    return 0;
}

int gang_plan_scan(struct gang_plan *plan, const struct gang_dataset *dataset,
                   struct gang_error *error)
{
    GANG_AUTO_SOURCE struct gang_source source = {dataset};
    GANG_AUTO_SCANNER struct gang_scanner scanner = {dataset};
    for (struct gang_span *span = plan->spans; span < plan->spans + plan->count; span++) {
        struct gang_head head;
        if (gang_dataset_head(dataset, span->file, &head, error) < 0)
            return -1;
        if (head.is_stream)
            continue;
        if (!source.reader || source.file != span->file)
            gang_scanner_begin(&scanner, (struct gang_stretch){span->file, head.start});
        if (gang_source_open_plain(&source, span->file, error) < 0 ||
            scan_to(&scanner, &source, &span->begin, error) < 0 ||
            scan_to(&scanner, &source, &span->end, error) < 0)
            return -1;
    }
    plan->is_exact = true;
    return 0;
}
