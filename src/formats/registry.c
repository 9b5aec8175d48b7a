/* The table of formats, and the choice among them. */
#include "formats/format.h"

#include "base/memory.h"
#include "base/text.h"
#include "formats/kubeflow/kubeflow.h"
#include "formats/tony/tony.h"
#include "host/spawn.h"
#include "spec/job_file.h"

#include <string.h>

/* A file that none of these claims is in Gangline's own format. */
static const struct gang_format *const formats[] = {
    &gang_tony_format,
    &gang_kubeflow_format,
};

/* Catches `gangline run train.py` and `gangline run hostname`. */
static int check_not_a_command(const char *path, struct gang_error *error)
{
    const char *suffix = strrchr(path, '.');
    const char *interpreter = NULL;
    if (suffix && (gang_text_is(suffix, ".py") || gang_text_is(suffix, ".sh")))
        interpreter = gang_text_is(suffix, ".py") ? "python " : "sh ";
    GANG_AUTO_FREE char *program =
        access(path, F_OK) < 0 ? gang_spawn_find(path, getenv("PATH"), error) : NULL;
    if (!interpreter && !program)
        return 0;
    return gang_fail(error, "%s is not a job file; to run it, write: gangline run -- %s%s", path,
                     interpreter ? interpreter : "", path);
}

static int read_documents(struct gang_job_source *source, const struct gang_cursor *file,
                          const struct gang_node *documents)
{
    struct gang_cursor top = gang_cursor_enter(file, "", 1);
    for (size_t i = 0; i < GANG_COUNT(formats); i++) {
        if (formats[i]->claims_documents && formats[i]->claims_documents(documents)) {
            source->format = formats[i];
            return source->format->read_documents(source, &top, documents);
        }
    }
    return gang_job_read_documents(&top, documents);
}

/* The file is read and parsed once for all formats, since it may be a pipe. */
static int read_yaml_file(struct gang_job_source *source, struct gang_job *job, const char *path,
                          struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (gang_job_file_load(path, path, &text, error) < 0)
        return -1;
    const struct gang_cursor file = {job, path, GANG_FROM_FILE, .error = error};
    struct gang_yaml *yaml = gang_yaml_parse(path, gang_buffer_text(&text), text.size, error);
    if (!yaml) {
        for (size_t i = 0; i < GANG_COUNT(formats); i++)
            if (formats[i]->explain_syntax)
                formats[i]->explain_syntax(&file, gang_buffer_text(&text));
        return -1;
    }
    int result = read_documents(source, &file, gang_yaml_documents(yaml));
    gang_yaml_destroy(yaml);
    return result;
}

int gang_job_source_read(struct gang_job_source *source, struct gang_job *job, bool has_command,
                         struct gang_error *error)
{
    const struct gang_arguments *arguments = source->arguments;
    source->notes = json_object();
    for (size_t i = 0; i < GANG_COUNT(formats); i++) {
        if (formats[i]->claims_arguments && formats[i]->claims_arguments(arguments)) {
            source->format = formats[i];
            return source->format->read_arguments(source, job, error);
        }
    }

    const char *default_file = gang_job_file_find_default();
    if (arguments->operand_count == 0 && has_command) {
        if (default_file)
            gang_job_warn(job, "%s is not read when a command is given; name it to use both",
                          default_file);
        return 0;
    }
    const char *path = arguments->operand_count ? arguments->operands[0] : default_file;
    if (!path)
        return gang_fail(error,
                         "there is no gangline.yaml here; name a job file, or give a command "
                         "as in: gangline run -n 2 -- python train.py");
    if (check_not_a_command(path, error) < 0)
        return -1;
    return read_yaml_file(source, job, path, error);
}

int gang_job_source_resolve(const struct gang_job_source *source, struct gang_job *job,
                            struct gang_error *error)
{
    const struct gang_format *format = source->format;
    if (!format)
        return gang_job_resolve(job, error);
    job->is_imported = true;
    if (format->before_resolve && format->before_resolve(source, job, error) < 0)
        return -1;
    if (gang_job_resolve(job, error) < 0)
        return -1;
    if (format->after_resolve)
        format->after_resolve(source, job);
    return 0;
}

void gang_job_source_free(struct gang_job_source *source)
{
    json_decref(source->notes);
}
