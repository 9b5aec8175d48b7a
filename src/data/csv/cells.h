/* Cutting a table's text into rows and cells. As in Python's csv module, a quote opens a cell only
 * at its start, and is doubled inside it. Where there is an escape character, it may stand before a
 * quote or before itself, inside quotes only, as Spark has it. */
#pragma once

#include "data/csv/state.h"
#include "data/plain_text.h"
#include "data/simd.h"

struct gang_cell {
    uint32_t begin; /* after any opening quote */
    uint32_t size;  /* with GANG_HAS_ESCAPES */
};

#define GANG_HAS_ESCAPES 0x80000000U

struct gang_cutter {
    const char *data;
    size_t size;
    bool ends_file;
    int quote, escape;
    size_t separator_size;
    bool is_spaced;        /* runs of spaces separate the cells, so none is empty */
    size_t trailing_count; /* the cells of a row with a trailing separator; or 0 */
    struct gang_marks marks;
    size_t at; /* where the next row starts; past `size` after one with no line break */
};

struct gang_cut {
    enum {
        GANG_CUT_ROW,
        GANG_CUT_GARBLED,    /* a whole row, but with text after a closing quote */
        GANG_CUT_UNFINISHED, /* the rest is in later bytes; or at the file's end, a quote is open */
    } outcome;
    size_t count;    /* of its cells, even of those that there was no room for */
    bool ends_empty; /* its last byte is a separator's */
};

static inline bool gang_dialect_is_spaced(const struct gang_dialect *dialect)
{
    return dialect->separator[0] == ' ' && !dialect->separator[1];
}

static inline bool gang_cutter_init(struct gang_cutter *cutter, struct gang_buffer *room,
                                    const struct gang_dialect *dialect, struct gang_slice bytes,
                                    bool ends_file)
{
    *cutter = (struct gang_cutter){
        .data = bytes.data,
        .size = bytes.size,
        .ends_file = ends_file,
        .quote = dialect->quote,
        .escape = dialect->escape,
        .separator_size = strlen(dialect->separator),
        .is_spaced = gang_dialect_is_spaced(dialect),
        .trailing_count = dialect->has_trailing_separator ? dialect->cell_count + 1 : 0,
    };
    struct gang_marks marks = {0};
    bool is_made = gang_marks_make(&marks, room, bytes.data, bytes.size, dialect->separator);
    cutter->marks = marks;
    return is_made;
}

/* Returns the offset after the closing quote, or 0 if there is none. */
size_t gang_cut_quoted(const char *data, size_t size, size_t at, int escape,
                       struct gang_cell *cell);

/* Passes any line breaks, and returns whether a row starts there. */
static inline bool gang_cutter_find_row(struct gang_cutter *cutter)
{
    for (; cutter->at < cutter->size; cutter->at++) {
        if (cutter->data[cutter->at] != '\n' && cutter->data[cutter->at] != '\r')
            return true;
        gang_marks_take(&cutter->marks);
    }
    return false;
}

/* Whether the mark that starts a row is followed by a space, as it is or doubled, or by nothing. */
static inline bool gang_cutter_is_at_prose(const struct gang_cutter *cutter)
{
    const char *line = cutter->data + cutter->at;
    return cutter->at + 1 == cutter->size || line[1] == ' ' || line[1] == '\r' || line[1] == '\n' ||
           (line[1] == line[0] && (cutter->at + 2 == cutter->size || line[2] == ' '));
}

/* Passes the rest of a line, whatever quotes it has. False if it does not end in these bytes. */
static inline bool gang_cutter_skip_line(struct gang_cutter *cutter)
{
    size_t length = gang_lines_next(
        (struct gang_slice){cutter->data + cutter->at, cutter->size - cutter->at}, true);
    if (length == SIZE_MAX && !cutter->ends_file)
        return false;
    cutter->at = length == SIZE_MAX ? cutter->size : cutter->at + length;
    gang_marks_seek(&cutter->marks, cutter->at);
    return true;
}

/* After an unfinished row the cutter is of no more use, and `at` is still that row's start. */
__attribute__((always_inline)) static inline struct gang_cut
gang_cut_row(struct gang_cutter *cutter, struct gang_cell *cells, size_t room)
{
    const uint8_t *data = (const uint8_t *)cutter->data;
    struct gang_cut cut = {GANG_CUT_ROW};
    for (size_t at = cutter->at, end;; at = end + cutter->separator_size) {
        struct gang_cell cell;
        if (__builtin_expect(at < cutter->size && data[at] == cutter->quote, false)) {
            struct gang_cell quoted;
            size_t after = gang_cut_quoted(cutter->data, cutter->size, at, cutter->escape, &quoted);
            if (!after)
                return (struct gang_cut){GANG_CUT_UNFINISHED};
            cell = quoted;
            gang_marks_seek(&cutter->marks, after);
            if ((end = gang_marks_take(&cutter->marks)) != after)
                cut.outcome = GANG_CUT_GARBLED;
        } else {
            end = gang_marks_take(&cutter->marks);
            cell = (struct gang_cell){(uint32_t)at, (uint32_t)(end - at)};
        }
        if (cut.count < room && (end > at || !cutter->is_spaced))
            cells[cut.count] = cell;
        cut.count += end > at || !cutter->is_spaced;
        if (end == cutter->size && !cutter->ends_file)
            return (struct gang_cut){GANG_CUT_UNFINISHED};
        if (end == cutter->size || data[end] == '\n' || data[end] == '\r') {
            cut.ends_empty = end == at && !cutter->is_spaced;
            cut.count -= cut.ends_empty && cut.count == cutter->trailing_count;
            cutter->at = end + 1;
            return cut;
        }
    }
}

/* Its quotes are still doubled or escaped. */
static inline struct gang_slice gang_cell_text(const char *data, struct gang_cell cell)
{
    return (struct gang_slice){data + cell.begin, cell.size & ~GANG_HAS_ESCAPES};
}

/* Copies the text of a cell that has GANG_HAS_ESCAPES, less those, and returns the size of that. */
size_t gang_cell_unescape(char *out, struct gang_slice text, const struct gang_dialect *dialect);

struct gang_guess_result gang_cells_guess(const struct gang_dataset *dataset,
                                          struct gang_slice bytes, bool ends_file);
