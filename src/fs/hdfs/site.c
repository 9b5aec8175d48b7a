#include "fs/hdfs/site.h"

#include "base/hadoop_xml.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "fs/table.h"

#include <pwd.h>
#include <stdarg.h>
#include <string.h>

json_t *gang_site_read(const char *folder, struct gang_error *error)
{
    static const char *const names[] = {"hdfs-rbf-site.xml", "core-site.xml", "hdfs-site.xml"};
    json_auto_t *values = json_object();
    json_auto_t *finals = json_object();
    struct gang_hadoop_xml settings = {values, finals};
    for (size_t i = 0; i < GANG_COUNT(names); i++) {
        GANG_AUTO_FREE char *path = gang_fs_join(folder, names[i]);
        if ((path ? gang_hadoop_xml_read(&settings, path, error) : gang_fail_memory(error)) < 0)
            return NULL;
    }
    GANG_AUTO_FREE char *user = gang_site_user();
    if (values && finals)
        return gang_hadoop_xml_expand(values, user, error);
    gang_fail_memory(error);
    return NULL;
}

char *gang_site_folder(void)
{
    const char *given = getenv("HADOOP_CONF_DIR");
    const char *home = getenv("HADOOP_HOME");
    if (given && *given)
        return strdup(given);
    char *at_home = home && *home ? gang_fs_join(home, "etc/hadoop") : NULL;
    if (at_home && access(at_home, F_OK) == 0)
        return at_home;
    free(at_home);
    return strdup("/etc/hadoop/conf");
}

const char *gang_site_get(const json_t *site, const char *format, ...)
{
    char key[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    const char *value = gang_json_text(site, key);
    return *value ? value : NULL;
}

bool gang_site_says(const json_t *site, const char *key, const char *value)
{
    return strcasecmp(gang_json_text(site, key), value) == 0;
}

const char *gang_site_default_fs(const json_t *site)
{
    const char *url = gang_site_get(site, "fs.defaultFS");
    return url ? url : gang_json_text(site, "fs.default.name");
}

char *gang_site_user(void)
{
    const char *name = getenv("HADOOP_USER_NAME");
    /* A Spark executor runs under the NodeManager's or the worker's account, and acts as this. */
    if (!name || !*name)
        name = getenv("SPARK_USER");
    char room[4096];
    struct passwd entry, *found = NULL;
    if ((!name || !*name) && getpwuid_r(geteuid(), &entry, room, sizeof room, &found) == 0)
        name = found ? found->pw_name : getenv("USER");
    return name && *name ? strdup(name) : gang_text_print("%u", geteuid());
}
