/* gangline fs */
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/data/copy.h"
#include "cli/data/scheme.h"
#include "fs/table.h"
#include "report/table.h"

#include <string.h>
#include <time.h>

static int match_all(char *const *patterns, int count, struct gang_fs_listing *found,
                     struct gang_error *error)
{
    for (int i = 0; i < count; i++)
        if (gang_fs_match(patterns[i], found, error) < 0)
            return -1;
    return 0;
}

static int add_contents(const struct gang_fs_entry *folder, int depth_left,
                        struct gang_fs_listing *all, struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing inside = {0};
    if (gang_fs_list(folder->path, &inside, error) < 0)
        return -1;
    for (const struct gang_fs_entry *entry = inside.entries; entry < inside.entries + inside.count;
         entry++)
        if (gang_fs_listing_add(all, strdup(entry->path), &entry->status, error) < 0 ||
            (entry->status.is_folder && !entry->status.is_link && depth_left &&
             add_contents(entry, depth_left - 1, all, error) < 0))
            return -1;
    return 0;
}

static void print_entries(const struct gang_fs_listing *all)
{
    struct gang_table table = {0};
    gang_table_headings(&table, GANG_HEADINGS("SIZE", "MODIFIED", "PATH"));
    for (const struct gang_fs_entry *entry = all->entries; entry < all->entries + all->count;
         entry++) {
        char when[32];
        struct tm parts;
        strftime(when, sizeof when, "%Y-%m-%d %H:%M",
                 localtime_r(&(time_t){entry->status.modified_ns / 1000000000}, &parts));
        gang_table_add(&table, "%s",
                       entry->status.is_folder ? "-"
                                               : gang_size_label((int64_t)entry->status.size).text);
        gang_table_add(&table, "%s", when);
        gang_table_add(&table, "%s%s", entry->path, entry->status.is_folder ? "/" : "");
    }
    gang_table_print(&table);
}

static void print_as_json(const struct gang_fs_listing *all)
{
    json_auto_t *list = json_array();
    for (const struct gang_fs_entry *entry = all->entries; entry < all->entries + all->count;
         entry++)
        json_array_append_new(
            list, json_pack("{so so sI sf sb}", "path", gang_json_string(entry->path), "name",
                            gang_json_string(entry->name), "size", (json_int_t)entry->status.size,
                            "modified", (double)entry->status.modified_ns / 1e9, "is_folder",
                            entry->status.is_folder));
    gang_print_json(list);
}

static int list(const struct gang_arguments *arguments, struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing found = {0};
    GANG_AUTO_LISTING struct gang_fs_listing all = {0};
    int depth = gang_option_value(arguments, "--recursive") ? GANG_FS_MOST_DEPTH : 0;
    if (gang_scheme_require_on_hadoop(arguments->operands, arguments->operand_count, error) < 0 ||
        match_all(arguments->operands, arguments->operand_count, &found, error) < 0)
        return -1;
    for (const struct gang_fs_entry *entry = found.entries; entry < found.entries + found.count;
         entry++)
        if ((entry->status.is_folder
                 ? add_contents(entry, depth, &all, error)
                 : gang_fs_listing_add(&all, strdup(entry->path), &entry->status, error)) < 0)
            return -1;
    if (gang_option_value(arguments, "--json"))
        print_as_json(&all);
    else if (all.count)
        print_entries(&all);
    return 0;
}

static int cat(const struct gang_arguments *arguments, struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing files = {0};
    if (gang_scheme_require_on_hadoop(arguments->operands, arguments->operand_count, error) < 0)
        return -1;
    for (int i = 0; i < arguments->operand_count; i++)
        if (gang_fs_find_files(arguments->operands[i], &files, error) < 0)
            return -1;
    int result = 0;
    for (size_t i = 0; i < files.count && result == 0; i++)
        result = gang_copy_file(files.entries[i].path, GANG_STANDARD_STREAM, false, error);
    return result;
}

static int check_names_differ(const struct gang_fs_listing *sources, struct gang_error *error)
{
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < sources->count; i++) {
        const struct gang_fs_entry *source = &sources->entries[i];
        if (json_object_get(seen, source->name))
            return gang_fail(error, "%s has the name of another source; name their folders instead",
                             source->path);
        json_object_set_nocheck(seen, source->name, json_true());
    }
    return 0;
}

/* As with cp, sources go into the target if that is a folder, which a final slash makes it. Returns
 * whether they do. */
static int prepare_target(const struct gang_fs_listing *sources, const char *target,
                          struct gang_error *error)
{
    struct gang_fs_status status = {0};
    if (gang_fs_stat(target, &status, error) < 0 && error->code != GANG_ERROR_NOT_FOUND)
        return -1;
    bool is_into = status.is_folder || target[strlen(target) - 1] == '/';
    if (sources->count > 1 && !is_into)
        return gang_fail(error, "%s is not a folder; end it with / to make one", target);
    if (check_names_differ(sources, error) < 0)
        return -1;
    if (is_into && !status.is_folder && gang_fs_make_folder(target, error) < 0)
        return -1;
    return is_into;
}

static bool lies_in_any(const json_t *folders, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (json_object_getn(folders, path, (size_t)(slash - path)))
            return true;
    return false;
}

/* A pattern with two stars matches both a folder and what it holds. This keeps only the folder. */
static int match_outermost(const char *pattern, struct gang_fs_listing *found,
                           struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing all = {0};
    json_auto_t *folders = gang_must(json_object());
    if (gang_fs_match(pattern, &all, error) < 0)
        return -1;
    for (const struct gang_fs_entry *entry = all.entries; entry < all.entries + all.count;
         entry++) {
        if (lies_in_any(folders, entry->path))
            continue;
        if (entry->status.is_folder)
            json_object_set_nocheck(folders, entry->path, json_true());
        if (gang_fs_listing_add(found, strdup(entry->path), &entry->status, error) < 0)
            return -1;
    }
    return 0;
}

/* Copies or moves one source, and returns an exit status or -1. */
typedef int transfer_fn(const struct gang_fs_entry *from, const char *to, bool replaces,
                        struct gang_error *error);

static int transfer_all(const struct gang_arguments *arguments, int source_count,
                        const char *target, transfer_fn *transfer, struct gang_error *error)
{
    bool replaces = gang_option_value(arguments, "--force") != NULL;
    GANG_AUTO_LISTING struct gang_fs_listing sources = {0};
    for (int i = 0; i < source_count; i++)
        if (match_outermost(arguments->operands[i], &sources, error) < 0)
            return -1;
    int is_into = prepare_target(&sources, target, error);
    int result = GANG_MIN(is_into, 0);
    for (size_t i = 0; i < sources.count && result == 0; i++) {
        const struct gang_fs_entry *source = &sources.entries[i];
        GANG_AUTO_FREE char *to =
            gang_must(is_into ? gang_fs_join(target, source->name) : strdup(target));
        result = transfer(source, to, replaces, error);
    }
    return result;
}

static int copy(const struct gang_arguments *arguments, int source_count, const char *target,
                struct gang_error *error)
{
    if (source_count == 1 && gang_text_is(arguments->operands[0], GANG_STANDARD_STREAM))
        return gang_copy_file(GANG_STANDARD_STREAM, target,
                              gang_option_value(arguments, "--force") != NULL, error);
    return transfer_all(arguments, source_count, target, gang_copy_tree, error);
}

static int put(const struct gang_arguments *arguments, struct gang_error *error)
{
    int last = arguments->operand_count - 1;
    if (gang_scheme_require(arguments->operands + last, 1, error) < 0)
        return -1;
    return copy(arguments, last, arguments->operands[last], error);
}

static int get(const struct gang_arguments *arguments, struct gang_error *error)
{
    int source_count = GANG_MAX(arguments->operand_count - 1, 1);
    const char *target = arguments->operand_count > 1 ? arguments->operands[source_count] : ".";
    if (gang_scheme_require_on_hadoop(arguments->operands, source_count, error) < 0)
        return -1;
    return copy(arguments, source_count, target, error);
}

static int move_one(const struct gang_fs_entry *from, const char *to, bool replaces,
                    struct gang_error *error)
{
    if (replaces)
        return gang_fs_rename(from->path, to, error);
    if (gang_fs_rename_new(from->path, to, error) == 0)
        return 0;
    if (error->code == GANG_ERROR_EXISTS && !from->status.is_folder)
        return gang_fail(error, "%s; give -f to replace it", error->text);
    return -1;
}

static int move(const struct gang_arguments *arguments, struct gang_error *error)
{
    int last = arguments->operand_count - 1;
    const char *target = arguments->operands[last];
    if (gang_scheme_require(arguments->operands, arguments->operand_count, error) < 0)
        return -1;
    for (int i = 0; i < last; i++)
        if (gang_fs_is_remote(arguments->operands[i]) != gang_fs_is_remote(target))
            return gang_fail(error,
                             "%s and %s are on different file systems; copy with put or get, "
                             "and then rm",
                             arguments->operands[i], target);
    return transfer_all(arguments, last, target, move_one, error);
}

static int make_folders(const struct gang_arguments *arguments, struct gang_error *error)
{
    if (gang_scheme_require(arguments->operands, arguments->operand_count, error) < 0)
        return -1;
    for (int i = 0; i < arguments->operand_count; i++)
        if (gang_fs_make_folder(arguments->operands[i], error) < 0)
            return -1;
    return 0;
}

static int remove_one(const char *path, const struct gang_arguments *arguments,
                      struct gang_error *error)
{
    GANG_AUTO_FREE char *place = NULL;
    int moved = 0;
    if (!gang_option_value(arguments, "--skip-trash"))
        moved = gang_fs_trash(path, &place, error);
    if (moved < 0)
        return gang_fail_as(error, error->code, "%s; give --skip-trash to remove it for good",
                            error->text);
    if (!moved)
        return gang_fs_remove(path, gang_option_value(arguments, "--recursive") != NULL, error);
    gang_say("moved %s to the trash, as %s", path, place);
    return 0;
}

static bool is_gone(const char *path)
{
    struct gang_error error;
    return gang_fs_stat(path, &(struct gang_fs_status){0}, &error) < 0 &&
           error.code == GANG_ERROR_NOT_FOUND;
}

static int remove_all(const struct gang_arguments *arguments, struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing found = {0};
    bool is_recursive = gang_option_value(arguments, "--recursive") != NULL;
    if (gang_scheme_require(arguments->operands, arguments->operand_count, error) < 0)
        return -1;
    for (int i = 0; i < arguments->operand_count; i++)
        if (match_outermost(arguments->operands[i], &found, error) < 0 &&
            (error->code != GANG_ERROR_NOT_FOUND || !gang_option_value(arguments, "--force")))
            return -1;
    for (const struct gang_fs_entry *entry = found.entries; entry < found.entries + found.count;
         entry++) {
        if (entry->status.is_folder && !entry->status.is_link && !is_recursive)
            return gang_fail(error, "%s is a folder; give -r to remove it with all in it",
                             entry->path);
        if (!*entry->name || gang_text_is(entry->name, ".") || gang_text_is(entry->name, ".."))
            return gang_fail(error, "%s is not removed; name a folder by its own name",
                             entry->path);
    }
    /* One may have gone with an earlier one. */
    for (size_t i = 0; i < found.count; i++)
        if (remove_one(found.entries[i].path, arguments, error) < 0 &&
            (error->code != GANG_ERROR_NOT_FOUND || !is_gone(found.entries[i].path)))
            return -1;
    return 0;
}

#define OPTIONS(...)                                                                               \
    {                                                                                              \
        (const struct gang_option[])                                                               \
        {                                                                                          \
            __VA_ARGS__, {0}                                                                       \
        }                                                                                          \
    }
#define REPLACE_OPTION {"--force", "-f", .help = "replace files that exist"}
#define COPY_HELP "A folder is copied with all in it. Each file appears whole, or not at all."

static const struct gang_subcommand verbs[] = {
    {"fs ls", "[-r] [--json] PATH...", "List files, and what folders hold", NULL,
     OPTIONS({"--recursive", "-r", .help = "at any depth"}, GANG_JSON_OPTION), 1, INT32_MAX,
     .run = list},
    {"fs cat",
     "PATH...",
     "Print files as they are stored",
     "A folder stands for its files, less those whose names start with . or _.",
     {0},
     1,
     INT32_MAX,
     .run = cat},
    {"fs put", "[-f] SOURCE... TARGET", "Copy to HDFS or an object store",
     COPY_HELP "\nA SOURCE of - is standard input.", OPTIONS(REPLACE_OPTION), 2, INT32_MAX,
     .run = put},
    {"fs get", "[-f] SOURCE... [TARGET]", "Copy from there, by default to this folder", COPY_HELP,
     OPTIONS(REPLACE_OPTION), 1, INT32_MAX, .run = get},
    {"fs mkdir", "PATH...", "Make folders, and any that are missing above them",
     "A folder may exist already.",
     OPTIONS({"--parents", "-p", .help = "changes nothing; it is taken as Hadoop takes it"}), 1,
     INT32_MAX, .run = make_folders},
    {"fs mv", "[-f] SOURCE... TARGET", "Move or rename, within one file system",
     "The sources go into TARGET if it is a folder, or ends with /.", OPTIONS(REPLACE_OPTION), 2,
     INT32_MAX, .run = move},
    {"fs rm", "[-r] [-f] [--skip-trash] PATH...", "Remove files, to HDFS's trash if it has one",
     "HDFS has a trash if fs.trash.interval is above 0, on the NameNode or in your site files.\n"
     "Local files and objects are removed for good.",
     OPTIONS({"--recursive", "-r", .help = "also folders, with all in them"},
             {"--force", "-f", .help = "say nothing of paths that do not exist"},
             {"--skip-trash", .help = "remove for good"}, {"--skip-trash", "-skipTrash"}),
     1, INT32_MAX, .run = remove_all},
};

static void print_usage(FILE *out)
{
    fprintf(out, "Usage: gangline fs COMMAND [OPTIONS] PATH...\n\n" GANG_FS_SUMMARY
                 ". A path starts with hdfs://, file://,\ns3:// or another scheme, and may be a "
                 "pattern. The sources of put and the target\nof get are local if they have no "
                 "scheme.\n\nCommands:\n");
    for (size_t i = 0; i < GANG_COUNT(verbs); i++)
        fprintf(out, "  %-9s%s\n", verbs[i].name + strlen("fs "), verbs[i].summary);
}

int gang_cli_fs_run(int argc, char **argv, struct gang_error *error)
{
    bool asks_for_help = argc && (gang_text_is(argv[0], "--help") || gang_text_is(argv[0], "-h"));
    if (!argc || asks_for_help) {
        print_usage(argc ? stdout : stderr);
        return argc ? 0 : GANG_EXIT_ERROR;
    }
    const char *verb = argv[0] + (argv[0][0] == '-'); /* as Hadoop's shell spells them */
    for (size_t i = 0; i < GANG_COUNT(verbs); i++)
        if (gang_text_is(verb, verbs[i].name + strlen("fs ")))
            return gang_subcommand_run(&verbs[i], argc - 1, argv + 1, error);
    return gang_fail(error, "fs has no command \"%s\"; it has ls, cat, put, get, mkdir, mv and rm",
                     argv[0]);
}
