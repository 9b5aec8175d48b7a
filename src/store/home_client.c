#include "store/home_client.h"

#include "base/memory.h"
#include "base/text.h"
#include "spec/store_url.h"
#include "store/helper.h"
#include "store/messages.h"

#include <unistd.h>

static struct gang_store_helper helper = GANG_NO_STORE_HELPER;
static pid_t owner; /* of the helper, which a child of fork cannot share */

static int start_helper(const char *url, struct gang_error *error)
{
    GANG_AUTO_FREE char *shown = gang_store_redact(url);
    if (!gang_text_is(shown, url))
        return gang_fail(error, "a home's URL takes no credentials; give them to fsspec");
    helper = (struct gang_store_helper)GANG_NO_STORE_HELPER;
    if (gang_store_helper_start_fsspec(&helper, url, error) == 0 &&
        gang_store_helper_receive(&helper, error) == 0) {
        owner = getpid();
        return 0;
    }
    gang_store_helper_stop(&helper);
    return -1;
}

/* Takes over the request. After a failure, the next one gets a new helper. */
static int ask(const char *url, json_t *request, struct gang_error *error)
{
    json_auto_t *held = request;
    if (owner != getpid() && start_helper(url, error) < 0)
        return -1;
    if (gang_store_helper_ask(&helper, json_incref(held), error) == 0)
        return 0;
    gang_store_helper_stop(&helper);
    owner = 0;
    return -1;
}

static int put(const char *url, const char *file, const char *name, struct gang_error *error)
{
    return ask(url, GANG_STORE_MESSAGE(put, .file = file, .name = name), error);
}

static int remove_name(const char *url, const char *name, struct gang_error *error)
{
    return ask(url, GANG_STORE_MESSAGE(remove, .name = name), error);
}

static int fetch(const char *url, const char *name, const char *folder, enum gang_home_fetch what,
                 struct gang_error *error)
{
    static const char *const words[] = {
        [GANG_FETCH_NAMES] = "names", [GANG_FETCH_RECORD] = "record", [GANG_FETCH_ALL] = "all"};
    return ask(url, GANG_STORE_MESSAGE(fetch, .name = name, .folder = folder, .what = words[what]),
               error);
}

const struct gang_home_client gang_store_home_client = {put, remove_name, fetch};
