#include "formats/tony/keys.h"

#include "base/hadoop_xml.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <pwd.h>
#include <stdarg.h>
#include <string.h>

#define PREFIX "tony."

/* Why a key has no effect, by how it starts or ends. */
static const struct {
    const char *part, *reason;
} reasons[] = {
    {"jvm.opts", "no JVM runs beside a task"},
    {"history.", "Gangline keeps a record of its own; see `gangline status`"},
    {"portal.", "Gangline keeps a record of its own; see `gangline status`"},
    {"keytab.", "Gangline uses your ticket from kinit"},
    {"security.enabled", "Hadoop's own settings decide that"},
    {"heartbeat", "see timeouts.lost"},
    {"conf-path", "set HADOOP_CONF_DIR"},
};

/* TonY adds to these where it would replace any other. */
static bool is_list(const char *name)
{
    return gang_text_is(name, PREFIX "containers.envs") ||
           gang_text_is(name, PREFIX "execution.envs") ||
           gang_text_is(name, PREFIX "containers.resources");
}

static void put(struct gang_tony_keys *keys, const char *written, json_t *value, const char *source)
{
    GANG_AUTO_FREE char *lower = gang_format("%s", written);
    gang_text_lower(lower);
    GANG_AUTO_FREE char *place =
        gang_format("%s: %s", source, *written ? written : "a property with no name");
    if (!gang_text_starts(lower, PREFIX)) {
        gang_job_warn(keys->job, "%s: has no effect, since it does not start with \"" PREFIX "\"",
                      place);
        return;
    }
    json_object_set(keys->values, lower + strlen(PREFIX), value);
    json_object_set_new(keys->places, lower + strlen(PREFIX), gang_json_string(place));
}

static int read_file(struct gang_tony_keys *keys, struct gang_hadoop_xml *settings,
                     const char *path)
{
    int found = gang_hadoop_xml_read(settings, path, keys->error);
    if (found == 0)
        return gang_fail(keys->error, "cannot read the job file %s: %s", path, strerror(ENOENT));
    if (found > 0 && json_object_size(settings->values) == 0)
        gang_job_warn(keys->job, "%s: there is no <property> in it", path);
    return GANG_MIN(found, 0);
}

/* The site's settings, which TonY reads after the job's file. */
static int read_site_file(struct gang_hadoop_xml *settings, struct gang_error *error)
{
    const char *folder = getenv("TONY_CONF_DIR") ?: "/export/apps/tony/conf";
    GANG_AUTO_FREE char *path = gang_format("%s/tony-site.xml", folder);
    return gang_hadoop_xml_read(settings, path, error);
}

static void warn_of_repeats(struct gang_job *job, const struct gang_hadoop_xml *settings)
{
    const char *name;
    const json_t *all;
    json_object_foreach(settings->places, name, all)
        if (json_array_size(all) > 1)
            gang_job_warn(job, "%s: %s: is set again at %s; the %s stands",
                          gang_json_text_at(all, 0), name,
                          gang_json_text_at(all, json_array_size(all) - 1),
                          json_object_get(settings->finals, name) ? "final one" : "last");
}

static int read_conf(struct gang_hadoop_xml *settings, const char *pair, struct gang_error *error)
{
    const char *equals = strchr(pair, '=');
    if (!equals)
        return gang_fail(error, "-conf: \"%s\" has no value; write tony.KEY=VALUE", pair);
    GANG_AUTO_FREE char *name = gang_format("%.*s", (int)(equals - pair), pair);
    const char *before = is_list(name) ? gang_json_text(settings->values, name) : "";
    json_object_set_new(settings->values, name,
                        json_sprintf("%s%s%s", before, *before ? "," : "", equals + 1));
    return json_object_set_new(settings->places, name, json_pack("[s]", "-conf"));
}

/* For ${user.name}. A static executable cannot ask the name service. */
static const char *find_user(void)
{
    const char *name = getenv("HADOOP_USER_NAME") ?: getenv("USER") ?: getenv("LOGNAME");
    FILE *users = name ? NULL : fopen("/etc/passwd", "re");
    for (const struct passwd *entry; users && !name && (entry = fgetpwent(users));)
        name = entry->pw_uid == geteuid() ? entry->pw_name : NULL;
    if (users)
        fclose(users);
    return name;
}

int gang_tony_keys_read(struct gang_tony_keys *keys, const char *path,
                        const struct gang_arguments *arguments)
{
    json_auto_t *values = json_object();
    json_auto_t *finals = json_object();
    json_auto_t *places = json_object();
    struct gang_hadoop_xml settings = {values, finals, places};
    keys->values = json_object();
    keys->places = json_object();
    keys->taken = json_array();
    if ((path && read_file(keys, &settings, path) < 0) ||
        read_site_file(&settings, keys->error) < 0)
        return -1;
    warn_of_repeats(keys->job, &settings);
    for (int i = 0; i < arguments->given_count; i++) {
        const struct gang_given *given = &arguments->given[i];
        if (!gang_text_is(given->option->name, "--conf"))
            continue;
        json_auto_t *pair = gang_json_string(given->value); /* made valid as UTF-8 */
        if (read_conf(&settings, json_string_value(pair), keys->error) < 0)
            return -1;
    }
    json_auto_t *expanded = gang_hadoop_xml_expand(values, find_user(), keys->error);
    if (!expanded)
        return gang_fail_in(keys->error, "%s", path ? path : "-conf");
    const char *name;
    json_t *value;
    json_object_foreach(expanded, name, value) {
        const json_t *all = json_object_get(places, name);
        put(keys, name, value, gang_json_text_at(all, json_array_size(all) - 1));
    }
    return 0;
}

void gang_tony_keys_free(struct gang_tony_keys *keys)
{
    json_decref(keys->values);
    json_decref(keys->places);
    json_decref(keys->taken);
}

struct gang_tony_key gang_tony_take(struct gang_tony_keys *keys, const char *format, ...)
{
    char name[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    const char *value = gang_json_text(keys->values, name);
    json_array_append(keys->taken, json_object_get(keys->values, name));
    json_object_del(keys->values, name);
    return (struct gang_tony_key){*value ? value : NULL, gang_json_text(keys->places, name)};
}

int gang_tony_set(struct gang_tony_keys *keys, struct gang_tony_key key,
                  const struct gang_field *table, const char *path, void *object)
{
    if (!key.value)
        return 0;
    const char *dot = strrchr(path, '.');
    const struct gang_field *field = gang_field_find(table, dot ? dot + 1 : path);
    bool is_bare_number = !key.value[strspn(key.value, "0123456789")];
    const char *unit = "";
    if (is_bare_number && field->read == gang_read_size)
        unit = "m";
    if (is_bare_number && field->read == gang_read_duration)
        unit = "ms";
    GANG_AUTO_FREE char *text = gang_format("%s%s", key.value, unit);
    struct gang_cursor cursor = {keys->job, key.place, GANG_FROM_FLAG, .error = keys->error};
    snprintf(cursor.path, sizeof cursor.path, "%.*s", dot ? (int)(dot - path) : 0, path);
    return gang_field_read(&cursor, field,
                           &(struct gang_node){.kind = GANG_NODE_TEXT, .text = text}, object);
}

void gang_tony_report_rest(struct gang_tony_keys *keys)
{
    const char *name;
    const json_t *value;
    json_object_foreach(keys->values, name, value) {
        const char *reason = "";
        for (size_t i = 0; i < GANG_COUNT(reasons); i++)
            reason = strstr(name, reasons[i].part) ? reasons[i].reason : reason;
        gang_job_warn(keys->job, "%s: has no effect%s%s", gang_json_text(keys->places, name),
                      *reason ? ": " : "", reason);
    }
}
