#include "cli/identity.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/sweep.h"
#include "staging/manifest.h"
#include "staging/scripts.h"

#include <fcntl.h>
#include <sodium.h>

enum {
    DIGEST_BYTES = 16, /* of BLAKE2b, as in python/gangline/_core/user_modules.py */
    READ_SIZE = 64 << 10,
    STRETCH_PASSES = 2,
    STRETCH_BYTES = 4 << 20,
};

static json_t *to_hex(const unsigned char digest[DIGEST_BYTES])
{
    char hex[2 * DIGEST_BYTES + 1];
    return json_string(sodium_bin2hex(hex, sizeof hex, digest, DIGEST_BYTES));
}

static json_t *digest_json(const json_t *value)
{
    GANG_AUTO_FREE char *text =
        gang_must(json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS));
    unsigned char digest[DIGEST_BYTES];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)text, strlen(text), NULL, 0);
    return to_hex(digest);
}

/* A variable may hold a password, and its digest goes into the journal. So guessing must be slow.
 */
static json_t *digest_variable(const char *name, const char *value)
{
    unsigned char salt[crypto_pwhash_SALTBYTES];
    unsigned char digest[DIGEST_BYTES];
    crypto_generichash(salt, sizeof salt, (const unsigned char *)name, strlen(name), NULL, 0);
    if (crypto_pwhash(digest, sizeof digest, value, strlen(value), salt, STRETCH_PASSES,
                      STRETCH_BYTES, crypto_pwhash_ALG_ARGON2ID13) < 0)
        return json_null();
    return to_hex(digest);
}

static json_t *digest_file(const char *path)
{
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return json_null();
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, DIGEST_BYTES);
    unsigned char chunk[READ_SIZE];
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) != 0;) {
        if (got < 0 && errno != EINTR)
            return json_null();
        if (got > 0)
            crypto_generichash_update(&state, chunk, (size_t)got);
    }
    unsigned char digest[DIGEST_BYTES];
    crypto_generichash_final(&state, digest, sizeof digest);
    return to_hex(digest);
}

/* Borrowed from the cache. */
static json_t *digest_file_once(json_t *cache, const char *path)
{
    if (!json_object_get(cache, path))
        json_object_set_new_nocheck(cache, path, digest_file(path));
    return json_object_get(cache, path);
}

/* `files` is from names to paths. A folder is one part, so that the journal stays short. */
static void add_files(json_t *parts, json_t *files, json_t *cache)
{
    json_auto_t *folders = json_object();
    const char *name;
    json_t *entry;
    json_object_foreach(files, name, entry) {
        if (gang_text_starts(name, "__modules__/"))
            continue; /* a function's, which Python has covered, and cloudpickle */
        int length = (int)strcspn(name, "/");
        GANG_AUTO_FREE char *part =
            gang_format("the %s %.*s", name[length] ? "folder" : "file", length, name);
        json_t *digest = digest_file_once(cache, json_string_value(entry));
        json_object_set(gang_json_within(folders, part), name, digest);
        if (json_is_null(digest))
            json_object_set(parts, part, digest);
    }
    json_object_foreach(folders, name, entry)
        if (!json_object_get(parts, name))
            json_object_set_new(parts, name, digest_json(entry));
}

static void add_extra_file(json_t *parts, const struct gang_job *job, const json_t *scripts,
                           json_t *cache)
{
    struct gang_error error;
    json_auto_t *staging = gang_staging_manifest(job, &error);
    if (!staging) { /* an engine that ships them says why */
        json_object_set(parts, "the job's files", json_null());
        return;
    }
    json_t *files = json_object_get(staging, "files");
    const char *name;
    json_t *item;
    json_object_foreach((json_t *)scripts, name, item)
        json_object_del(files, name);
    add_files(parts, files, cache);
    size_t i;
    json_array_foreach(json_object_get(staging, "artifacts"), i, item) {
        GANG_AUTO_FREE char *part = gang_format("the archive %s", gang_json_text(item, "name"));
        if (gang_json_flag(item, "is_remote"))
            json_object_set(parts, part, json_null());
        else
            json_object_set(parts, part, digest_file_once(cache, gang_json_text(item, "path")));
    }
}

/* Returns the scripts, as gang_scripts_find does. */
static json_t *add_scripts(json_t *parts, const struct gang_job *job, const json_t *command,
                           json_t *cache)
{
    const json_t *set = json_object_get(job->roles[0].program.env, "PYTHONPATH");
    json_t *scripts = json_object();
    struct gang_error error;
    if (gang_scripts_find(scripts, command, set ? json_string_value(set) : getenv("PYTHONPATH"),
                          &error) < 0)
        json_object_set(parts, "the command's scripts", json_null());
    const char *name;
    json_t *path;
    json_object_foreach(scripts, name, path) {
        GANG_AUTO_FREE char *part = gang_format("the file %s", name);
        json_object_set(parts, part,
                        json_is_null(path) ? path
                                           : digest_file_once(cache, json_string_value(path)));
    }
    return scripts;
}

/* `text` with a trial's words in place of their keys, as a new string. */
static json_t *fill_in(const char *text, const json_t *words)
{
    GANG_AUTO_BUFFER struct gang_buffer filled = {0};
    while (*text) {
        size_t length = *text == '{' ? strcspn(text + 1, "{}") : 0;
        const json_t *word = NULL;
        if (length && text[length + 1] == '}')
            word = json_object_getn(words, text + 1, length);
        if (word)
            gang_buffer_print(&filled, "%s", json_string_value(word));
        else
            gang_buffer_append(&filled, text, 1);
        text += word ? length + 2 : 1;
    }
    return json_string(gang_buffer_text(&filled));
}

/* Each word of the command that has a placeholder, after the word before it, which may be -m. */
static json_t *find_open_words(const json_t *command)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_buffer_print(&text, "%s", json_is_string(command) ? json_string_value(command) : "");
    for (size_t i = 0; i < json_array_size(command); i++)
        gang_buffer_print(&text, " %s", gang_json_text_at(command, i));
    json_t *pairs = json_array();
    const char *before = "";
    char *rest;
    for (char *word = strtok_r((char *)gang_buffer_text(&text), GANG_WORD_ENDS, &rest); word;
         before = word, word = strtok_r(NULL, GANG_WORD_ENDS, &rest))
        if (strchr(word, '{'))
            json_array_append_new(pairs,
                                  json_pack("[ss]", gang_text_is(before, "-m") ? "-m" : "", word));
    return pairs;
}

/* As in `python models/{model}.py`. */
static void add_scripts_of_trials(const struct gang_job *job, json_t *cache)
{
    json_auto_t *open_words = find_open_words(job->roles[0].program.command);
    json_auto_t *found = json_object(); /* parts, by the word that led to them */
    for (size_t i = 0; json_array_size(open_words) && i < json_array_size(job->sweep->trials);
         i++) {
        json_t *trial = gang_json_unfold(job->sweep->trials, i);
        size_t j;
        json_t *pair;
        json_array_foreach(open_words, j, pair) {
            json_auto_t *command =
                json_pack("[Oo]", json_array_get(pair, 0),
                          fill_in(gang_json_text_at(pair, 1), json_object_get(trial, "words")));
            GANG_AUTO_FREE char *key = gang_format("%zu %s", j, gang_json_text_at(command, 1));
            if (!json_object_get(found, key))
                json_decref(add_scripts(gang_json_within(found, key), job, command, cache));
            if (json_object_size(json_object_get(found, key)))
                json_object_update(gang_json_within(trial, "parts"), json_object_get(found, key));
        }
        json_array_set_new(job->sweep->trials, i, gang_json_fold(trial));
    }
}

void gang_identity_complete(struct gang_job *job)
{
    json_t *parts = job->sweep->parts;
    const struct gang_program *program = &job->roles[0].program;
    const char *name;
    const json_t *value;
    json_object_foreach(program->env, name, value) {
        GANG_AUTO_FREE char *part = gang_format("the variable %s", name);
        json_object_set_new(parts, part, digest_variable(name, gang_json_text(program->env, name)));
    }
    if (program->image)
        json_object_set_new(parts, "the image", json_string(program->image));

    json_auto_t *cache = json_object();
    json_auto_t *scripts = NULL;
    if (!job->sweep->warm) {
        json_object_set_new(parts, "the command", digest_json(program->command));
        scripts = add_scripts(parts, job, program->command, cache);
        add_scripts_of_trials(job, cache);
    }
    add_extra_file(parts, job, scripts, cache);
}

void gang_identity_compare(json_t *before, json_t *now, json_t *changes)
{
    const char *name;
    json_t *digest;
    json_object_foreach(now, name, digest) {
        GANG_AUTO_FREE char *unknown = NULL;
        if (json_is_true(digest)) /* any would do, as for rows that have no defined order */
            continue;
        if (json_is_null(digest))
            unknown = gang_format("perhaps %s (it cannot be fingerprinted)", name);
        if (unknown || !json_equal(digest, json_object_get(before, name)))
            json_object_set(changes, unknown ? unknown : name, json_true());
    }
    json_object_foreach(before, name, digest)
        if (!json_object_get(now, name))
            json_object_set(changes, name, json_true());
}

void gang_identity_compare_files(json_t *imported, json_t *cache, json_t *changes)
{
    const char *path;
    json_t *digest;
    json_object_foreach(imported, path, digest) {
        if (!json_is_null(digest) && json_equal(digest, digest_file_once(cache, path)))
            continue;
        GANG_AUTO_FREE char *name = gang_format("the file %s", path);
        json_object_set(changes, name, json_true());
    }
}
