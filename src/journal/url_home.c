#include "journal/url_home.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const struct gang_home_client *client;
static char *copy;

void gang_url_home_attach(const struct gang_home_client *given, char *local_copy)
{
    client = given;
    copy = local_copy;
}

const char *gang_url_home(void)
{
    const char *home = getenv("GANGLINE_HOME");
    bool is_url = home && gang_text_starts(home + strcspn(home, ":/"), "://");
    return is_url ? home : NULL;
}

/* The path from the home, or NULL if it does not lie in a local copy. */
static const char *name_of(const char *path)
{
    return copy && gang_text_starts(path, copy) ? path + strlen(copy) : NULL;
}

int gang_url_home_put(const char *file, const char *path, struct gang_error *error)
{
    const char *name = name_of(path);
    if (name && client->put(gang_url_home(), file, name, error) < 0)
        return gang_fail_in(error, "cannot write %s/%s", gang_url_home(), name);
    return 0;
}

int gang_url_home_remove(const char *path, struct gang_error *error)
{
    const char *name = name_of(path);
    if (name && client->remove(gang_url_home(), name, error) < 0)
        return gang_fail_in(error, "cannot remove %s/%s", gang_url_home(), name);
    return 0;
}

int gang_url_home_fetch(const char *path, enum gang_home_fetch what, struct gang_error *error)
{
    const char *name = name_of(path);
    if (name && client->fetch(gang_url_home(), name, path, what, error) < 0)
        return gang_fail_in(error, "cannot read %s/%s", gang_url_home(), name);
    return 0;
}
