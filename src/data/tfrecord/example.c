/* An Example is {1: Features}, which repeats {1: entry}. An entry is {1: name, 2: Feature}, and a
 * Feature has one list, in the field of its kind. A list repeats {1: value}, and numbers are
 * usually packed.
 *
 * A SequenceExample is an Example with {2: FeatureLists} too. Their entries have a FeatureList in
 * place of the Feature, which repeats {1: Feature}, one for each step. */
#include "data/tfrecord/example.h"

#include "base/proto.h"
#include "data/parse_error.h"
#include "data/simd.h"

enum {
    MOST_USUAL_FEATURES = 64 /* each has a bit */
};

enum kind {
    NO_LIST,
    BYTES_LIST,
    FLOAT_LIST,
    INT64_LIST,
    KINDS
};

static const char *const kind_names[KINDS] = {"nothing", "bytes", "float32", "int64"};

struct list {
    enum kind kind;
    struct gang_slice bytes;
};

/* What a record has under a column's name. */
struct found {
    struct list list;        /* among its features */
    struct gang_slice steps; /* among its feature lists */
    bool has_steps;
};

enum {
    FEATURES = 1,
    FEATURE_LISTS = 2,
};

static enum kind kind_for(enum gang_column_type type)
{
    if (gang_column_is_string(type))
        return BYTES_LIST;
    return gang_column_is_float(type) ? FLOAT_LIST : INT64_LIST;
}

int gang_example_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_error *error)
{
    gang_tfrecord(dataset)->has_usual_features = options->column_count <= MOST_USUAL_FEATURES;
    for (size_t i = 0; i < options->column_count; i++) {
        const struct gang_column *feature = &options->columns[i];
        if (feature->is_ragged ||
            (feature->type != GANG_COLUMN_FLOAT32 && feature->type != GANG_COLUMN_INT64))
            gang_tfrecord(dataset)->has_usual_features = false;
        if (!feature->name || feature->type == GANG_COLUMN_DETECT ||
            feature->type == GANG_COLUMN_FLOAT64)
            return gang_fail_as(error, GANG_ERROR_ARGUMENT,
                                "the feature \"%s\" needs a name and a type: float32, an integer "
                                "type, bytes or str",
                                feature->name ? feature->name : "");
        if (gang_dataset_add_column(dataset, feature, error) < 0)
            return -1;
    }
    return 0;
}

/* Takes a field of bytes whose length fits in two bytes, if that is what comes next. */
static inline bool take_short(struct gang_slice *from, int number, struct gang_slice *inner)
{
    const uint8_t *at = (const uint8_t *)from->data;
    if (from->size < 3 || at[0] != (number << 3 | GANG_PROTO_BYTES))
        return false;
    size_t head = 2, size = at[1];
    if (size >= 0x80) {
        head = 3;
        size = at[2] < 0x80 ? (size & 0x7f) | (size_t)at[2] << 7 : SIZE_MAX;
    }
    if (size > from->size - head)
        return false;
    gang_slice_take(from, head);
    *inner = gang_slice_take(from, size);
    return true;
}

/* Returns whether the feature is well formed. */
static bool read_feature(struct gang_slice feature, struct list *list)
{
    *list = (struct list){NO_LIST};
    for (struct gang_proto_field field; gang_proto_take(&feature, &field);)
        if (field.number < KINDS && field.wire == GANG_PROTO_BYTES)
            *list = (struct list){(enum kind)field.number, field.bytes};
    return !feature.size;
}

/* Writers mostly keep one order, so the search starts after the last that was found. */
static bool note_entry(const struct gang_dataset *dataset, struct gang_slice entry, bool has_steps,
                       struct found *found, size_t *next)
{
    struct gang_slice name = {0}, value = {0};
    for (struct gang_proto_field field; gang_proto_take(&entry, &field);)
        if (field.number <= 2 && field.wire == GANG_PROTO_BYTES)
            *(field.number == 1 ? &name : &value) = field.bytes;
    for (size_t tried = 0, i = *next; tried < dataset->column_count; tried++, i++) {
        i = i < dataset->column_count ? i : 0;
        if (!gang_slice_equals(name, dataset->extras[i].name))
            continue;
        *next = i + 1;
        if (!has_steps)
            return read_feature(value, &found[i].list) && !entry.size;
        found[i].steps = value;
        found[i].has_steps = true;
        break;
    }
    return !entry.size;
}

static bool find_features(const struct gang_dataset *dataset, struct gang_slice record,
                          struct found *found)
{
    size_t next = 0;
    for (struct gang_proto_field part, entry; gang_proto_take(&record, &part);) {
        if (part.number != FEATURES && part.number != FEATURE_LISTS)
            continue;
        while (gang_proto_take(&part.bytes, &entry))
            if (entry.number == 1 &&
                !note_entry(dataset, entry.bytes, part.number == FEATURE_LISTS, found, &next))
                return false;
        if (part.wire != GANG_PROTO_BYTES || part.bytes.size)
            return false;
    }
    return !record.size;
}

/* The functions that add values return NULL, or what is wrong with them. */
static const char malformed[] = "is malformed";

static const char *add_integer(struct gang_lane *lane, enum gang_column_type type, uint64_t bits)
{
    const struct gang_column_facts *facts = &gang_column_facts[type];
    if ((int64_t)bits < facts->least || ((int64_t)bits > 0 && bits > facts->most))
        return "has a value that its type cannot hold";
    void *room = gang_lane_extend(&lane->data, facts->size);
    if (room)
        gang_integer_store(room, facts->size, bits);
    return NULL;
}

static const char *add_field(struct gang_lane *lane, enum gang_column_type type,
                             struct gang_proto_field field)
{
    struct gang_slice bytes = field.bytes;
    bool is_packed = field.wire == GANG_PROTO_BYTES;
    if (gang_column_is_string(type)) {
        if (type == GANG_COLUMN_TEXT && gang_scan_utf8(bytes.data, bytes.size) < bytes.size)
            return "is not UTF-8; ask for bytes";
        gang_lane_add_string(lane, bytes);
        return is_packed ? NULL : malformed;
    }
    if (gang_column_is_float(type)) {
        if (bytes.size % sizeof(float) || (!is_packed && field.wire != GANG_PROTO_FIXED32))
            return malformed;
        void *room = gang_lane_extend(&lane->data, bytes.size);
        if (room)
            memcpy(room, bytes.data, bytes.size);
        return NULL;
    }
    if (!is_packed)
        return field.wire == GANG_PROTO_VARINT ? add_integer(lane, type, field.value) : malformed;
    const char *problem = NULL;
    for (uint64_t bits; bytes.size && !problem;)
        problem = gang_proto_take_varint(&bytes, &bits) ? add_integer(lane, type, bits) : malformed;
    return problem;
}

static void add_fill(struct gang_lane *lane, const struct gang_column *column,
                     const struct gang_column_extra *extra)
{
    for (size_t i = 0; i < lane->width; i++) {
        if (lane->size)
            gang_buffer_append(&lane->data, &extra->fill, lane->size);
        else
            gang_lane_add_string(lane, gang_slice_of(column->fill));
    }
}

/* Adds a list's values to a column's lane, and returns how many there were. */
static ssize_t add_list(struct gang_parse *parse, size_t number, struct list list)
{
    const struct gang_column *column = &parse->dataset->columns[number];
    struct gang_lane *lane = &parse->rows->lanes[number];
    if (list.kind != NO_LIST && list.kind != kind_for(column->type))
        return gang_parse_fail(parse, parse->used, "the feature \"%s\" holds %s, and not %s",
                               column->name, kind_names[list.kind],
                               kind_names[kind_for(column->type)]);
    size_t before = gang_lane_value_count(lane);
    const char *problem = NULL;
    for (struct gang_proto_field field; !problem && gang_proto_take(&list.bytes, &field);)
        problem = field.number == 1 ? add_field(lane, column->type, field) : NULL;
    if (problem || list.bytes.size)
        return gang_parse_fail(parse, parse->used, "the feature \"%s\" %s", column->name,
                               problem ? problem : malformed);
    if (lane->data.failed || lane->offsets.failed)
        return gang_fail_memory(&parse->error);
    return (ssize_t)(gang_lane_value_count(lane) - before);
}

/* The same for a feature list. A ragged column keeps no mark between steps, so each must have the
 * column's width. */
static ssize_t add_steps(struct gang_parse *parse, size_t number, struct gang_slice steps)
{
    const struct gang_column *column = &parse->dataset->columns[number];
    ssize_t total = 0;
    struct list list;
    for (struct gang_proto_field step; gang_proto_take(&steps, &step);) {
        if (step.number != 1)
            continue;
        if (!read_feature(step.bytes, &list))
            return gang_parse_fail(parse, parse->used, "the feature \"%s\" %s", column->name,
                                   malformed);
        ssize_t count = add_list(parse, number, list);
        if (count < 0)
            return -1;
        if (column->is_ragged && (size_t)count != column->width)
            return gang_parse_fail(
                parse, parse->used,
                "a step of the feature list \"%s\" has %s, and not %zu; if every step has as many, "
                "give tf.io.FixedLenSequenceFeature([%zd], ...), and else read whole records for "
                "tf.io.parse_sequence_example",
                column->name, gang_count_label(count, "value").text, column->width, count);
        total += count;
    }
    if (steps.size)
        return gang_parse_fail(parse, parse->used, "the feature \"%s\" %s", column->name,
                               malformed);
    return total;
}

static int add_feature(struct gang_parse *parse, size_t number, struct found found)
{
    const struct gang_column *column = &parse->dataset->columns[number];
    struct gang_lane *lane = &parse->rows->lanes[number];
    if (found.list.kind != NO_LIST && found.has_steps)
        return gang_parse_fail(parse, parse->used,
                               "\"%s\" names both a feature and a feature list; read whole records "
                               "for tf.io.parse_sequence_example",
                               column->name);
    if (found.list.kind == NO_LIST && !found.has_steps && !column->is_ragged) {
        if (!column->fill)
            return gang_parse_fail(parse, parse->used,
                                   "the record has no feature \"%s\", which has no default",
                                   column->name);
        add_fill(lane, column, &parse->dataset->extras[number]);
        return 0;
    }
    ssize_t count = found.has_steps ? add_steps(parse, number, found.steps)
                                    : add_list(parse, number, found.list);
    if (count < 0)
        return -1;
    if (column->is_ragged ? (size_t)count % column->width != 0 : (size_t)count != column->width)
        return gang_parse_fail(parse, parse->used, "the feature \"%s\" has %s, and not %s%zu",
                               column->name, gang_count_label(count, "value").text,
                               column->is_ragged ? "a multiple of " : "", column->width);
    if (column->is_ragged)
        gang_lane_add_index(&lane->splits, gang_lane_value_count(lane));
    return 0;
}

/* Returns whether it was just so many packed numbers as the column has. */
static inline bool add_usual_list(struct gang_lane *lane, enum gang_column_type type,
                                  struct gang_slice feature)
{
    struct gang_slice list, values;
    enum kind kind = type == GANG_COLUMN_FLOAT32 ? FLOAT_LIST : INT64_LIST;
    if (!take_short(&feature, (int)kind, &list) || !take_short(&list, 1, &values) || feature.size ||
        list.size)
        return false;
    if (kind == FLOAT_LIST) {
        void *room = values.size == lane->width * sizeof(float)
                         ? gang_lane_extend(&lane->data, values.size)
                         : NULL;
        return room && memcpy(room, values.data, values.size);
    }
    uint64_t *room = gang_lane_extend(&lane->data, lane->width * sizeof *room);
    for (size_t i = 0; room && i < lane->width; i++)
        if (!gang_proto_take_varint(&values, &room[i]))
            return false;
    return room && !values.size;
}

/* The quick way, for a short record that has every column once, each of float32 or int64. */
static bool add_usual_record(const struct gang_dataset *dataset, struct gang_lane *lanes,
                             struct gang_slice record)
{
    struct gang_slice entries, entry, name, feature;
    uint64_t missing = UINT64_MAX >> (MOST_USUAL_FEATURES - dataset->column_count);
    if (!take_short(&record, 1, &entries) || record.size)
        return false;
    while (entries.size) {
        if (!take_short(&entries, 1, &entry) || !take_short(&entry, 1, &name) ||
            !take_short(&entry, 2, &feature) || entry.size)
            return false;
        uint64_t left = missing;
        while (left && !gang_slice_equals(name, dataset->extras[__builtin_ctzll(left)].name))
            left &= left - 1;
        int i = left ? __builtin_ctzll(left) : 0;
        if (!left || !add_usual_list(&lanes[i], dataset->columns[i].type, feature))
            return false;
        missing &= ~(1ULL << i);
    }
    return !missing;
}

int gang_example_parse(struct gang_parse *parse, struct gang_slice record)
{
    if (gang_tfrecord(parse->dataset)->has_usual_features && !parse->has_met_unusual) {
        if (add_usual_record(parse->dataset, parse->rows->lanes, record))
            return 0;
        parse->has_met_unusual = true;
        gang_rows_truncate(parse->rows, parse->rows->count);
    }
    size_t count = parse->dataset->column_count;
    struct found *found = (void *)gang_buffer_reserve(parse->scratch, count * sizeof *found);
    if (!found)
        return gang_fail_memory(&parse->error);
    memset(found, 0, count * sizeof *found);
    if (!find_features(parse->dataset, record, found))
        return gang_parse_fail(parse, parse->used, "the record is not a tf.train.Example");
    for (size_t i = 0; i < count; i++)
        if (add_feature(parse, i, found[i]) < 0)
            return -1;
    return 0;
}
