#include "data/csv/sample.h"

#include "base/memory.h"
#include "data/number.h"
#include "data/plain_text.h"

/* Returns false if the row does not end in the prefix.
 *
 * Two kinds of header are brought to the table's shape: one that alone ends with a separator, and
 * one that leaves the first column without a name, as R does, and pandas over aligned columns. */
static bool cut_one(struct gang_csv_sample *sample, struct gang_cutter *cutter,
                    struct gang_csv_sample_row *row)
{
    struct gang_cutter again = *cutter;
    struct gang_cut cut = gang_cut_row(cutter, NULL, 0);
    size_t count = cut.count, wanted = sample->count ? 0 : sample->dialect.cell_count;
    bool is_indented = cutter->is_spaced && cutter->data[again.at] == ' ';
    bool lacks_first = count + 1 == wanted && (is_indented || sample->dialect.has_row_names);
    if (lacks_first || (wanted && count == wanted + 1 && cut.ends_empty))
        count = wanted;
    struct gang_cell *cells = (void *)gang_buffer_reserve(&sample->cells, count * sizeof *cells);
    if (cut.outcome == GANG_CUT_UNFINISHED || !cells)
        return false;
    *row = (struct gang_csv_sample_row){.start = again.at,
                                        .end = GANG_MIN(cutter->at, cutter->size),
                                        .first_cell = sample->cells.size / sizeof *cells,
                                        .count = count,
                                        .is_garbled = cut.outcome == GANG_CUT_GARBLED,
                                        .ends_empty = cut.ends_empty};
    if (lacks_first)
        cells[0] = (struct gang_cell){(uint32_t)again.at, 0};
    gang_cut_row(&again, cells + lacks_first, count - lacks_first);
    sample->cells.size += count * sizeof *cells;
    return true;
}

static bool is_comment(struct gang_csv_sample *sample, const struct gang_dialect *dialect,
                       struct gang_cutter cutter)
{
    bool is_marked = (uint8_t)cutter.data[cutter.at] == dialect->comment;
    if (!is_marked || dialect->comment_was_given)
        return is_marked;
    bool is_prose = !dialect->cell_count || gang_cutter_is_at_prose(&cutter);
    if (dialect->cell_count && gang_cut_row(&cutter, NULL, 0).count != dialect->cell_count)
        return true;
    sample->starts_in_doubt = sample->starts_in_doubt || (is_prose && !sample->count);
    return is_prose;
}

static void note_comment(struct gang_csv_sample *sample, const struct gang_cutter *cutter)
{
    size_t at = cutter->at;
    while (at < cutter->size &&
           (cutter->data[at] == cutter->data[cutter->at] || cutter->data[at] == ' '))
        at++;
    if (!sample->count && at < cutter->size && cutter->data[at] != '\n' && cutter->data[at] != '\r')
        sample->last_comment = at;
}

int gang_csv_sample_cut(struct gang_csv_sample *sample, const struct gang_dialect *dialect,
                        struct gang_prefix prefix, size_t start, size_t most,
                        struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer marks = {0};
    struct gang_cutter cutter;
    gang_csv_sample_free(sample);
    *sample = (struct gang_csv_sample){prefix.bytes.data, *dialect};
    if (!gang_cutter_init(&cutter, &marks, dialect, prefix.bytes, prefix.is_whole))
        return gang_fail_memory(error);
    gang_marks_seek(&cutter.marks, cutter.at = start);

    for (struct gang_csv_sample_row row; sample->count < most && gang_cutter_find_row(&cutter);) {
        if (is_comment(sample, dialect, cutter)) {
            note_comment(sample, &cutter);
            if (!gang_cutter_skip_line(&cutter))
                break;
        } else if (!cut_one(sample, &cutter, &row)) {
            sample->has_open_quote = prefix.is_whole;
            break;
        } else if (!gang_line_is_hollow(
                       (struct gang_slice){cutter.data + row.start, row.end - row.start},
                       dialect->separator)) {
            gang_buffer_append(&sample->rows, &row, sizeof row);
            sample->count++;
        }
    }
    sample->rest = GANG_MIN(cutter.at, cutter.size);
    sample->is_short = sample->count < most && !prefix.is_whole;
    return sample->rows.failed || sample->cells.failed ? gang_fail_memory(error) : 0;
}

static bool is_copy(const struct gang_csv_sample *sample, size_t row, size_t original)
{
    size_t count = gang_csv_sample_row(sample, original)->count;
    if (gang_csv_sample_row(sample, row)->count != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!gang_slice_equals(gang_skip_byte_order_mark(gang_csv_sample_text(sample, row, i)),
                               gang_csv_sample_text(sample, original, i)))
            return false;
    return true;
}

void gang_csv_sample_drop_copies(struct gang_csv_sample *sample, size_t row)
{
    struct gang_csv_sample_row *rows = (void *)sample->rows.data;
    size_t kept = row + 1;
    if (row >= sample->count)
        return;
    for (size_t later = kept; later < sample->count; later++)
        if (!is_copy(sample, later, row))
            rows[kept++] = rows[later];
    sample->count = kept;
}

void gang_csv_sample_free(struct gang_csv_sample *sample)
{
    gang_buffer_free(&sample->rows);
    gang_buffer_free(&sample->cells);
}

struct gang_slice gang_csv_sample_text(const struct gang_csv_sample *sample, size_t row,
                                       size_t column)
{
    return gang_cell_trim(gang_cell_text(sample->data, gang_csv_sample_cell(sample, row, column)));
}

char *gang_csv_sample_string(const struct gang_csv_sample *sample, size_t row, size_t column)
{
    struct gang_slice text = gang_csv_sample_text(sample, row, column);
    char *string = calloc(text.size + 1, 1);
    if (string && gang_csv_sample_cell(sample, row, column).size & GANG_HAS_ESCAPES)
        gang_cell_unescape(string, text, &sample->dialect);
    else if (string)
        memcpy(string, text.data, text.size);
    return string;
}
