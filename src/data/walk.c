#include "data/walk.h"

#include "base/memory.h"
#include "data/flaw.h"

enum {
    USUAL_STEP = 256 << 10, /* it is still in the second-level cache when it is parsed */
    FRAMING = 16,
};

void gang_walk_begin(struct gang_walk *walk, struct gang_stretch stretch)
{
    gang_window_clear(&walk->window);
    walk->stretch = stretch;
    walk->offset = stretch.begin;
    walk->wanted = 0;
}

uint64_t gang_walk_position(const struct gang_walk *walk)
{
    return walk->offset + gang_window_bytes(&walk->window).size;
}

int gang_walk_read(struct gang_walk *walk, struct gang_source *source, uint64_t end,
                   struct gang_error *error)
{
    uint64_t position = gang_walk_position(walk);
    size_t step = walk->dataset->buffer_size ? walk->dataset->buffer_size : USUAL_STEP;
    size_t size = GANG_MIN(step - position % step, end - position);
    ssize_t got = gang_window_read(&walk->window, source, position, size, end, error);
    return got < 0 ? -1 : (size_t)got == size && position + size < end;
}

int gang_walk_add(struct gang_walk *walk, struct gang_slice bytes, struct gang_error *error)
{
    char *room = gang_window_extend(&walk->window, bytes.size);
    if (room)
        memcpy(room, bytes.data, bytes.size);
    return room ? 0 : gang_fail_memory(error);
}

int gang_walk_accept(struct gang_walk *walk, const struct gang_parse *parse, int result,
                     struct gang_error *error)
{
    const struct gang_dataset *dataset = walk->dataset;
    if (parse->rows && !gang_rows_are_whole(parse->rows))
        return gang_fail_memory(error);
    walk->offset += parse->used;
    gang_tally_add(&walk->tally, &parse->tally);
    if (result == 0)
        return 0;
    *error = parse->error;
    bool may_be_misled = walk->stretch.begins_at_guess && dataset->format != &gang_lines_format &&
                         (dataset->misleading_size || !dataset->format->is_text);
    if (may_be_misled && error->code == GANG_ERROR_DATA)
        gang_fail_as(error, GANG_ERROR_DATA, "%s; if the file is sound, give %s", error->text,
                     gang_advise(dataset, "split", "scan").text);
    return gang_flaw_place(dataset, walk->stretch.file, walk->offset, error);
}

int gang_walk_parse(struct gang_walk *walk, enum gang_ending ending, struct gang_rows *rows,
                    struct gang_error *error)
{
    const struct gang_dataset *dataset = walk->dataset;
    struct gang_parse parse = {dataset,       gang_window_bytes(&walk->window),
                               ending,        rows,
                               walk->scratch, walk->stretch.file,
                               walk->censuses};
    if (!parse.bytes.size || (ending == GANG_ENDS_ANYWHERE && parse.bytes.size < walk->wanted))
        return 0;
    int result = dataset->format->parse(&parse);
    size_t left = parse.bytes.size - parse.used, most = dataset->record_limit + FRAMING;
    if (result == 0 && left > most)
        result = gang_parse_fail_too_long(&parse, parse.used);
    if (gang_walk_accept(walk, &parse, result, error) < 0)
        return -1;
    gang_window_drop(&walk->window, parse.used);
    walk->wanted = GANG_MIN(2 * left, most + 1);
    return 0;
}

/* A local file can be written over while it is open. */
static int check_unchanged(const struct gang_walk *walk, struct gang_error *error)
{
    const char *path = walk->dataset->files.entries[walk->stretch.file].path;
    struct gang_fs_status now;
    if (gang_fs_is_remote(path) || gang_fs_stat(path, &now, error) < 0)
        return 0;
    return gang_dataset_check_file(walk->dataset, walk->stretch.file, &now, error);
}

int gang_walk_finish(struct gang_walk *walk, struct gang_rows *rows, struct gang_error *error)
{
    const struct gang_stretch *stretch = &walk->stretch;
    enum gang_ending ending = stretch->ends_file ? GANG_ENDS_FILE : GANG_ENDS_AT_BOUNDARY;
    if (check_unchanged(walk, error) < 0 || gang_walk_parse(walk, ending, rows, error) < 0)
        return -1;
    return gang_window_bytes(&walk->window).size
               ? gang_flaw_wrong_guess(walk->dataset, stretch->file, stretch->end, error)
               : 0;
}

void gang_walk_free(struct gang_walk *walk)
{
    gang_window_free(&walk->window);
    for (int i = 0; i < GANG_SCRATCHES; i++)
        gang_buffer_free(&walk->scratch[i]);
}
