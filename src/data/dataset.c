#include "data/dataset.h"

#include "base/memory.h"
#include "data/number.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_WARNINGS = 2000, /* in bytes */
};

void gang_dataset_warn(struct gang_dataset *dataset, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (dataset->warnings.size < MOST_WARNINGS) {
        gang_buffer_print(&dataset->warnings, "%s\n", text);
        if (dataset->warnings.size >= MOST_WARNINGS)
            gang_buffer_print(&dataset->warnings, "there may be more of these\n");
    }
}

int gang_dataset_add_column(struct gang_dataset *dataset, const struct gang_column *column,
                            struct gang_error *error)
{
    size_t count = dataset->column_count;
    if ((count & (count - 1)) == 0) { /* there is room up to the next power of two */
        size_t room = 2 * count + 1;
        struct gang_column *columns = realloc(dataset->columns, room * sizeof *columns);
        dataset->columns = columns ? columns : dataset->columns;
        struct gang_column_extra *extras = realloc(dataset->extras, room * sizeof *extras);
        dataset->extras = extras ? extras : dataset->extras;
        if (!columns || !extras)
            return gang_fail_memory(error);
    }
    struct gang_column *own = &dataset->columns[dataset->column_count++];
    *own = *column;
    own->width = GANG_MAX(column->width, 1);
    own->name = strdup(column->name);
    own->fill = column->fill ? strdup(column->fill) : NULL;
    if (!own->name || (column->fill && !own->fill))
        return gang_fail_memory(error);
    struct gang_column_extra *extra = &dataset->extras[count];
    *extra = (struct gang_column_extra){gang_slice_of(own->name)};
    if (own->fill && !gang_column_is_string(own->type) &&
        gang_number_parse(gang_slice_of(own->fill), own->type, '.', &extra->fill) != GANG_NUMBER)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "\"%s\" is %s, so \"%s\" cannot fill it",
                            own->name, gang_column_facts[own->type].name, own->fill);
    return 0;
}

struct gang_dataset *gang_dataset_hold(const struct gang_dataset *dataset)
{
    struct gang_dataset *held = (struct gang_dataset *)dataset;
    held->holders++;
    return held;
}

int gang_dataset_check_file(const struct gang_dataset *dataset, size_t file,
                            const struct gang_fs_status *now, struct gang_error *error)
{
    const struct gang_fs_entry *entry = &dataset->files.entries[file];
    /* An object store gives the time only to the second. */
    if (now->size == entry->status.size && now->modified_ns == entry->status.modified_ns &&
        (now->identity == entry->status.identity || !gang_fs_needs_fsspec(entry->path)))
        return 0;
    return gang_fail_as(error, GANG_ERROR_STORAGE,
                        "%s has changed since this reader was made; make a new one", entry->path);
}

void gang_dataset_close(struct gang_dataset *dataset)
{
    if (!dataset || dataset->holders-- > 0)
        return;
    if (dataset->format && dataset->format->close)
        dataset->format->close(dataset);
    for (size_t i = 0; i < dataset->column_count; i++) {
        free((char *)dataset->columns[i].name);
        free((char *)dataset->columns[i].fill);
    }
    gang_fs_listing_free(&dataset->files);
    gang_buffer_free(&dataset->warnings);
    free(dataset->table.id);
    free(dataset->table.path);
    free(dataset->table.digest);
    free(dataset->encoding);
    free(dataset->columns);
    free(dataset->extras);
    free(dataset->heads);
    free(dataset);
}

const struct gang_column *gang_dataset_columns(const struct gang_dataset *dataset, size_t *count)
{
    *count = dataset->column_count;
    return dataset->columns;
}

const char *gang_dataset_warnings(const struct gang_dataset *dataset)
{
    return dataset->warnings.data;
}
