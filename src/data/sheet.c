#include "data/sheet.h"

#include "base/memory.h"
#include "data/number.h"

/* Returns false if the row does not end in the sample.
 *
 * Two kinds of header are brought to the table's shape: one that alone ends with a separator, and
 * one that leaves the first column without a name, as R does, and pandas over aligned columns. */
static bool cut_one(struct gang_sheet *sheet, struct gang_cutter *cutter,
                    struct gang_sheet_row *row)
{
    struct gang_cutter again = *cutter;
    struct gang_cut cut = gang_cut_row(cutter, NULL, 0);
    size_t count = cut.count, wanted = sheet->count ? 0 : sheet->dialect.cell_count;
    bool is_indented = cutter->is_spaced && cutter->data[again.at] == ' ';
    bool lacks_first = count + 1 == wanted && (is_indented || sheet->dialect.has_row_names);
    if (lacks_first || (wanted && count == wanted + 1 && cut.ends_empty))
        count = wanted;
    struct gang_cell *cells = (void *)gang_buffer_reserve(&sheet->cells, count * sizeof *cells);
    if (cut.outcome == GANG_CUT_UNFINISHED || !cells)
        return false;
    *row = (struct gang_sheet_row){.start = again.at,
                                   .end = GANG_MIN(cutter->at, cutter->size),
                                   .first_cell = sheet->cells.size / sizeof *cells,
                                   .count = count,
                                   .is_garbled = cut.outcome == GANG_CUT_GARBLED,
                                   .ends_empty = cut.ends_empty};
    if (lacks_first)
        cells[0] = (struct gang_cell){(uint32_t)again.at, 0};
    gang_cut_row(&again, cells + lacks_first, count - lacks_first);
    sheet->cells.size += count * sizeof *cells;
    return true;
}

static bool is_comment(struct gang_sheet *sheet, const struct gang_dialect *dialect,
                       struct gang_cutter cutter)
{
    bool is_marked = (uint8_t)cutter.data[cutter.at] == dialect->comment;
    if (!is_marked || dialect->comment_was_given)
        return is_marked;
    bool is_prose = !dialect->cell_count || gang_cutter_is_at_prose(&cutter);
    if (dialect->cell_count && gang_cut_row(&cutter, NULL, 0).count != dialect->cell_count)
        return true;
    sheet->starts_in_doubt = sheet->starts_in_doubt || (is_prose && !sheet->count);
    return is_prose;
}

static void note_comment(struct gang_sheet *sheet, const struct gang_cutter *cutter)
{
    size_t at = cutter->at;
    while (at < cutter->size &&
           (cutter->data[at] == cutter->data[cutter->at] || cutter->data[at] == ' '))
        at++;
    if (!sheet->count && at < cutter->size && cutter->data[at] != '\n' && cutter->data[at] != '\r')
        sheet->last_comment = at;
}

int gang_sheet_cut(struct gang_sheet *sheet, const struct gang_dialect *dialect,
                   struct gang_sample sample, size_t start, size_t most, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer marks = {0};
    struct gang_cutter cutter;
    gang_sheet_free(sheet);
    *sheet = (struct gang_sheet){sample.bytes.data, *dialect};
    if (!gang_cutter_init(&cutter, &marks, dialect, sample.bytes, sample.is_whole))
        return gang_fail_memory(error);
    gang_marks_seek(&cutter.marks, cutter.at = start);

    for (struct gang_sheet_row row; sheet->count < most && gang_cutter_find_row(&cutter);) {
        if (is_comment(sheet, dialect, cutter)) {
            note_comment(sheet, &cutter);
            if (!gang_cutter_skip_line(&cutter))
                break;
        } else if (!cut_one(sheet, &cutter, &row)) {
            sheet->has_open_quote = sample.is_whole;
            break;
        } else if (!gang_line_is_hollow(
                       (struct gang_slice){cutter.data + row.start, row.end - row.start},
                       dialect->separator)) {
            gang_buffer_append(&sheet->rows, &row, sizeof row);
            sheet->count++;
        }
    }
    sheet->rest = GANG_MIN(cutter.at, cutter.size);
    sheet->is_short = sheet->count < most && !sample.is_whole;
    return sheet->rows.failed || sheet->cells.failed ? gang_fail_memory(error) : 0;
}

static bool is_copy(const struct gang_sheet *sheet, size_t row, size_t original)
{
    size_t count = gang_sheet_row(sheet, original)->count;
    if (gang_sheet_row(sheet, row)->count != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!gang_slice_equals(gang_skip_byte_order_mark(gang_sheet_text(sheet, row, i)),
                               gang_sheet_text(sheet, original, i)))
            return false;
    return true;
}

void gang_sheet_drop_copies(struct gang_sheet *sheet, size_t row)
{
    struct gang_sheet_row *rows = (void *)sheet->rows.data;
    size_t kept = row + 1;
    if (row >= sheet->count)
        return;
    for (size_t later = kept; later < sheet->count; later++)
        if (!is_copy(sheet, later, row))
            rows[kept++] = rows[later];
    sheet->count = kept;
}

void gang_sheet_free(struct gang_sheet *sheet)
{
    gang_buffer_free(&sheet->rows);
    gang_buffer_free(&sheet->cells);
}

struct gang_slice gang_sheet_text(const struct gang_sheet *sheet, size_t row, size_t column)
{
    return gang_cell_trim(gang_cell_text(sheet->data, gang_sheet_cell(sheet, row, column)));
}

char *gang_sheet_string(const struct gang_sheet *sheet, size_t row, size_t column)
{
    struct gang_slice text = gang_sheet_text(sheet, row, column);
    char *string = calloc(text.size + 1, 1);
    if (string && gang_sheet_cell(sheet, row, column).size & GANG_HAS_ESCAPES)
        gang_cell_unescape(string, text, &sheet->dialect);
    else if (string)
        memcpy(string, text.data, text.size);
    return string;
}
