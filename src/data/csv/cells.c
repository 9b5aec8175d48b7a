#include "data/csv/cells.h"

#include "data/plain_text.h"

static size_t cut_escaped(const char *data, size_t size, size_t at, int escape,
                          struct gang_cell *cell)
{
    uint32_t flag = 0;
    for (size_t next = at + 1; next < size; next++) {
        bool is_quote = data[next] == data[at];
        if (is_quote && (next + 1 == size || data[next + 1] != data[at])) {
            *cell = (struct gang_cell){(uint32_t)at + 1, (uint32_t)(next - at - 1) | flag};
            return next + 1;
        }
        if (is_quote || (uint8_t)data[next] == escape) {
            flag = GANG_HAS_ESCAPES;
            next++;
        }
    }
    return 0;
}

size_t gang_cut_quoted(const char *data, size_t size, size_t at, int escape, struct gang_cell *cell)
{
    if (escape != GANG_NO_CHARACTER)
        return cut_escaped(data, size, at, escape, cell);
    uint32_t doubled = 0;
    for (size_t next = at + 1;; next++, doubled = GANG_HAS_ESCAPES) {
        const char *quote = memchr(data + next, data[at], size - next);
        if (!quote)
            return 0;
        next = (size_t)(quote + 1 - data);
        if (next == size || data[next] != data[at]) {
            *cell = (struct gang_cell){(uint32_t)at + 1, (uint32_t)(next - at - 2) | doubled};
            return next;
        }
    }
}

size_t gang_cell_unescape(char *out, struct gang_slice text, const struct gang_dialect *dialect)
{
    const uint8_t *data = (const uint8_t *)text.data;
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool may_escape = data[i] == dialect->quote || data[i] == dialect->escape;
        if (may_escape && i + 1 < text.size &&
            (data[i + 1] == dialect->quote || data[i + 1] == dialect->escape))
            i++;
        out[size++] = text.data[i];
    }
    return size;
}

static bool may_touch_quote(const struct gang_dialect *dialect, char neighbour)
{
    if (neighbour == '\t' && gang_dialect_is_spaced(dialect))
        return true;
    return neighbour == '\n' || neighbour == '\r' || (uint8_t)neighbour == dialect->quote ||
           (neighbour && strchr(dialect->separator, neighbour));
}

/* Whether an odd number of escape characters stand before a quote, which follows a line break. */
static bool is_escaped(const struct gang_dialect *dialect, const char *quote)
{
    const char *first = quote;
    while ((uint8_t)first[-1] == dialect->escape)
        first--;
    return (quote - first) % 2;
}

/* Whether `from`, which follows a line break, lies inside a quoted cell. Quotes open and close in
 * turn. One that opens has a separator, a break or its double before it, and one that closes has
 * such after it; so the first that has these on one side only tells how all before it stand. At the
 * file's end, none is open. */
static bool is_inside_quotes(const struct gang_dialect *dialect, struct gang_slice bytes,
                             size_t from, bool ends_file, bool *is_sure)
{
    const char *end = bytes.data + bytes.size;
    bool is_odd = false;
    *is_sure = true;
    for (const char *at = bytes.data + from; (at = memchr(at, dialect->quote, (size_t)(end - at)));
         at++, is_odd = !is_odd) {
        if (is_escaped(dialect, at)) /* which only a quote inside a quoted cell is */
            return !is_odd;
        if (at + 1 == end && !ends_file)
            break;
        bool may_open = may_touch_quote(dialect, at[-1]);
        bool may_close = at + 1 == end || may_touch_quote(dialect, at[1]);
        if (!may_open || !may_close)
            return may_close != is_odd;
    }
    *is_sure = ends_file;
    return ends_file && is_odd;
}

struct gang_guess_result gang_cells_guess(const struct gang_dataset *dataset,
                                          struct gang_slice bytes, bool ends_file)
{
    const struct gang_dialect *dialect = &gang_csv(dataset)->dialect;
    struct gang_guess_result guess = {gang_lines_next(bytes, ends_file), true};
    if (guess.position == SIZE_MAX || dialect->quote == GANG_NO_CHARACTER ||
        dialect->has_stray_quotes ||
        !is_inside_quotes(dialect, bytes, guess.position, ends_file, &guess.is_sure))
        return guess;
    bool is_inside = true;
    for (size_t at = guess.position; at < bytes.size; at++) {
        if ((uint8_t)bytes.data[at] == dialect->quote && !is_escaped(dialect, bytes.data + at))
            is_inside = !is_inside;
        if (!is_inside && (bytes.data[at] == '\n' || bytes.data[at] == '\r'))
            return (struct gang_guess_result){at + 1, true};
    }
    return (struct gang_guess_result){SIZE_MAX};
}
