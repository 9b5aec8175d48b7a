#include "journal/folder.h"

#include "base/memory.h"
#include "base/text.h"
#include "journal/url_home.h"

#include <ctype.h>
#include <dirent.h>
#include <sodium.h>
#include <string.h>

/* Where a URL's local copy lies in the usual home, as a new string that starts with a slash. */
static char *name_local_copy(const char *url)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    char hex[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const void *)url, strlen(url), NULL, 0);
    return gang_format("/homes/%s", sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

char *gang_home_folder(const char *name, struct gang_error *error)
{
    static const struct {
        const char *variable;
        const char *below;
    } homes[] = {
        {"GANGLINE_HOME", ""},
        {"XDG_STATE_HOME", "/gangline"},
        {"HOME", "/.local/state/gangline"},
    };
    GANG_AUTO_FREE char *copy = gang_url_home() ? name_local_copy(gang_url_home()) : NULL;
    for (size_t i = copy ? 1 : 0; i < GANG_COUNT(homes); i++) {
        const char *home = getenv(homes[i].variable);
        if (home && *home)
            return gang_format("%s%s%s/%s", home, homes[i].below, copy ? copy : "", name);
    }
    gang_fail(error, "there is nowhere to keep runs; set GANGLINE_HOME to a folder");
    return NULL;
}

char *gang_runs_folder(struct gang_error *error)
{
    return gang_home_folder("runs", error);
}

bool gang_folder_is_replica(const char *folder)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_REMOTE_FILE, folder);
    return access(path, F_OK) == 0;
}

static int is_run(const struct dirent *entry)
{
    return isdigit((unsigned char)entry->d_name[0]) && gang_text_is_valid(entry->d_name);
}

json_t *gang_runs_list(const char *runs, struct gang_error *error)
{
    if (gang_url_home_fetch(runs, GANG_FETCH_NAMES, error) < 0)
        return NULL;
    struct dirent **entries = NULL;
    int count = scandir(runs, &entries, is_run, alphasort);
    if (count < 0 && errno != ENOENT) {
        gang_fail_errno(error, "cannot list the runs in %s", runs);
        return NULL;
    }
    json_t *ids = json_array();
    while (count-- > 0) {
        json_array_append_new(ids, json_string(entries[count]->d_name));
        free(entries[count]);
    }
    free(entries);
    return ids;
}

char *gang_task_file_name(const char *task)
{
    char *name = gang_format("%s", task);
    for (char *next = name; (next = strpbrk(next, ":/"));)
        *next = '.';
    return name;
}

static char *task_path(const char *folder, const char *kind, const char *task, int attempt,
                       const char *suffix)
{
    GANG_AUTO_FREE char *name = gang_task_file_name(task);
    return gang_format("%s/%s/%s.%d%s", folder, kind, name, attempt, suffix);
}

char *gang_log_path(const char *folder, const char *task, int attempt)
{
    return task_path(folder, GANG_LOGS_FOLDER, task, attempt, ".log");
}

char *gang_result_path(const char *folder, const char *task, int attempt)
{
    return task_path(folder, GANG_RESULTS_FOLDER, task, attempt, "");
}
