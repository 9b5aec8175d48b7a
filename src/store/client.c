#include "store/client.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/folder.h"
#include "journal/outputs.h"
#include "journal/replay.h"
#include "spec/store_url.h"
#include "store/helper.h"
#include "store/messages.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FORMAT_FILE "format"
#define FORMAT "gangline store 1\n"

enum {
    FIRST_ANSWER_MS = 60 * 1000
};

char *gang_store_of_run(const char *folder)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    const char *whole = gang_file_peek(&text, folder, GANG_STORE_URL_FILE);
    if (whole)
        return gang_format("%s", whole);
    struct gang_error ignored;
    GANG_AUTO_RUN struct gang_run *run = gang_run_open(folder, &ignored);
    const char *shown = run ? gang_json_text(run->job, "store") : "";
    return *shown ? gang_format("%s", shown) : NULL;
}

static int fail_in_store(const char *url, struct gang_error *error)
{
    GANG_AUTO_FREE char *shown = gang_store_redact(url);
    return gang_fail_in(error, "the store %s", shown);
}

static int open_store(struct gang_store_helper *helper, const char *url, struct gang_error *error)
{
    helper->stream.peer = "its helper";
    helper->stream.timeout_ms = FIRST_ANSWER_MS;
    if (gang_store_helper_start(helper, url, error) < 0)
        return -1;
    return gang_store_helper_receive(helper, error);
}

/* The journal has the URL without its credentials, which later commands need. */
static int keep_credentials(const char *url, const char *folder, struct gang_error *error)
{
    GANG_AUTO_FREE char *shown = gang_store_redact(url);
    if (gang_text_is(shown, url))
        return 0;
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_STORE_URL_FILE, folder);
    GANG_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || gang_file_write_all(fd, url, strlen(url)) < 0)
        return gang_fail_errno(error, "cannot write %s", path);
    return 0;
}

int gang_store_prepare(const char *url, const char *run, const char *folder,
                       struct gang_error *error)
{
    GANG_AUTO_CLOSE int format = memfd_create(FORMAT_FILE, MFD_CLOEXEC);
    if (format < 0 || gang_file_write_all(format, FORMAT, strlen(FORMAT)) < 0)
        return gang_fail_errno(error, "cannot make a file in memory");
    GANG_AUTO_FREE char *file = gang_format("/proc/%d/fd/%d", (int)getpid(), format);
    GANG_AUTO_FREE char *name = gang_format("%s/" FORMAT_FILE, run);
    GANG_AUTO_STORE_HELPER struct gang_store_helper helper = GANG_NO_STORE_HELPER;
    if (open_store(&helper, url, error) < 0 ||
        gang_store_helper_ask(&helper, GANG_STORE_MESSAGE(put, .file = file, .name = name), error) <
            0)
        return fail_in_store(url, error);
    return keep_credentials(url, folder, error);
}

/* The file appears whole or not at all. Whoever reads it checks its digest. */
static int get(struct gang_store_helper *helper, const char *name, const char *target,
               struct gang_error *error)
{
    GANG_AUTO_FREE char *draft = gang_format("%s.%d", target, (int)getpid());
    int result =
        gang_store_helper_ask(helper, GANG_STORE_MESSAGE(get, .name = name, .file = draft), error);
    if (result == 0 && rename(draft, target) < 0)
        result = gang_fail_errno(error, "cannot write %s", target);
    unlink(draft);
    return result;
}

static int check_format(struct gang_store_helper *helper, const char *run, const char *outputs,
                        struct gang_error *error)
{
    GANG_AUTO_FREE char *name = gang_format("%s/" FORMAT_FILE, run);
    GANG_AUTO_FREE char *copy = gang_format("%s/." FORMAT_FILE "%d", outputs, (int)getpid());
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (get(helper, name, copy, error) < 0)
        return -1;
    gang_file_read(copy, strlen(FORMAT), &text);
    unlink(copy);
    if (gang_text_is(gang_buffer_text(&text), FORMAT))
        return 0;
    return gang_fail(error, "it was written by a newer Gangline; upgrade to read it");
}

int gang_store_fetch(const char *url, const char *run, const char *folder, const json_t *digests,
                     struct gang_error *error)
{
    GANG_AUTO_FREE char *outputs = gang_format("%s/" GANG_OUTPUTS_FOLDER, folder);
    if (gang_folder_make(outputs) < 0)
        return gang_fail_errno(error, "cannot make %s", outputs);
    GANG_AUTO_STORE_HELPER struct gang_store_helper helper = GANG_NO_STORE_HELPER;
    if (open_store(&helper, url, error) < 0 || check_format(&helper, run, outputs, error) < 0)
        return fail_in_store(url, error);
    helper.stream.timeout_ms = 0;
    for (size_t i = 0; i < json_array_size(digests); i++) {
        GANG_AUTO_FREE char *name = gang_output_path(run, gang_json_text_at(digests, i));
        GANG_AUTO_FREE char *target = gang_output_path(folder, gang_json_text_at(digests, i));
        if (get(&helper, name, target, error) < 0)
            return fail_in_store(url, error);
    }
    return 0;
}

int gang_store_remove_run(const char *url, const char *run, struct gang_error *error)
{
    /* A damaged record must not turn this into the removal of more than one run. */
    if (!*run || run[strspn(run, "0123456789abcdef-")])
        return gang_fail(error, "\"%s\" is not a run's id", run);
    GANG_AUTO_STORE_HELPER struct gang_store_helper helper = GANG_NO_STORE_HELPER;
    if (open_store(&helper, url, error) < 0)
        return fail_in_store(url, error);
    helper.stream.timeout_ms = 0;
    if (gang_store_helper_ask(&helper, GANG_STORE_MESSAGE(remove, .name = run), error) < 0)
        return fail_in_store(url, error);
    return 0;
}
