#include "data/scanner.h"

#include "base/memory.h"
#include "data/locate.h"
#include "data/parse_error.h"

enum {
    USUAL_STEP = 256 << 10, /* it is still in the second-level cache when it is parsed */
    FRAMING = 16,
};

void gang_scanner_begin(struct gang_scanner *scanner, struct gang_stretch stretch)
{
    gang_window_clear(&scanner->window);
    scanner->stretch = stretch;
    scanner->offset = stretch.begin;
    scanner->wanted = 0;
}

uint64_t gang_scanner_position(const struct gang_scanner *scanner)
{
    return scanner->offset + gang_window_bytes(&scanner->window).size;
}

int gang_scanner_read(struct gang_scanner *scanner, struct gang_source *source, uint64_t end,
                      struct gang_error *error)
{
    uint64_t position = gang_scanner_position(scanner);
    size_t step = scanner->dataset->buffer_size ? scanner->dataset->buffer_size : USUAL_STEP;
    size_t size = GANG_MIN(step - position % step, end - position);
    ssize_t got = gang_window_read(&scanner->window, source, position, size, end, error);
    return got < 0 ? -1 : (size_t)got == size && position + size < end;
}

int gang_scanner_add(struct gang_scanner *scanner, struct gang_slice bytes,
                     struct gang_error *error)
{
    char *room = gang_window_extend(&scanner->window, bytes.size);
    if (room)
        memcpy(room, bytes.data, bytes.size);
    return room ? 0 : gang_fail_memory(error);
}

int gang_scanner_accept(struct gang_scanner *scanner, const struct gang_parse *parse, int result,
                        struct gang_error *error)
{
    const struct gang_dataset *dataset = scanner->dataset;
    if (parse->rows && !gang_rows_are_whole(parse->rows))
        return gang_fail_memory(error);
    scanner->offset += parse->used;
    gang_tally_add(&scanner->tally, &parse->tally);
    if (result == 0)
        return 0;
    *error = parse->error;
    bool may_be_misled = scanner->stretch.begins_at_guess && !dataset->format->guesses_exactly &&
                         (dataset->misleading_size || !dataset->format->is_text);
    if (may_be_misled && error->code == GANG_ERROR_DATA)
        gang_fail_as(error, GANG_ERROR_DATA, "%s; if the file is sound, give %s", error->text,
                     gang_advise(dataset, "split", "scan").text);
    return gang_locate_error(dataset, scanner->stretch.file, scanner->offset, error);
}

int gang_scanner_parse(struct gang_scanner *scanner, enum gang_ending ending,
                       struct gang_rows *rows, struct gang_error *error)
{
    const struct gang_dataset *dataset = scanner->dataset;
    struct gang_parse parse = {dataset,          gang_window_bytes(&scanner->window),
                               ending,           rows,
                               scanner->scratch, scanner->stretch.file,
                               scanner->stats};
    if (!parse.bytes.size || (ending == GANG_ENDS_ANYWHERE && parse.bytes.size < scanner->wanted))
        return 0;
    int result = dataset->format->parse(&parse);
    size_t left = parse.bytes.size - parse.used, most = dataset->record_limit + FRAMING;
    if (result == 0 && left > most)
        result = gang_parse_fail_too_long(&parse, parse.used);
    if (gang_scanner_accept(scanner, &parse, result, error) < 0)
        return -1;
    gang_window_drop(&scanner->window, parse.used);
    scanner->wanted = GANG_MIN(2 * left, most + 1);
    return 0;
}

/* A local file can be written over while it is open. */
static int check_unchanged(const struct gang_scanner *scanner, struct gang_error *error)
{
    const char *path = scanner->dataset->files.entries[scanner->stretch.file].path;
    struct gang_fs_status now;
    if (gang_fs_is_remote(path) || gang_fs_stat(path, &now, error) < 0)
        return 0;
    return gang_dataset_check_file(scanner->dataset, scanner->stretch.file, &now, error);
}

int gang_scanner_finish(struct gang_scanner *scanner, struct gang_rows *rows,
                        struct gang_error *error)
{
    const struct gang_stretch *stretch = &scanner->stretch;
    enum gang_ending ending = stretch->ends_file ? GANG_ENDS_FILE : GANG_ENDS_AT_BOUNDARY;
    if (check_unchanged(scanner, error) < 0 || gang_scanner_parse(scanner, ending, rows, error) < 0)
        return -1;
    if (gang_window_bytes(&scanner->window).size)
        return gang_fail_wrong_guess(scanner->dataset, stretch->file, stretch->end, error);
    return 0;
}

void gang_scanner_free(struct gang_scanner *scanner)
{
    gang_window_free(&scanner->window);
    for (int i = 0; i < GANG_SCRATCHES; i++)
        gang_buffer_free(&scanner->scratch[i]);
}
