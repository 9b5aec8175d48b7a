/* Which words of a command are shell code. Only a program's name can tell, so what is not known to
 * be harmless, and looks like a script, counts as code. */
#include "spec/shell.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

static const char posix_shells[] =
    "sh ash bash dash hush ksh lksh mksh oksh pdksh posh rbash yash zsh";

/* These hand their words, or their input, to a shell of their own or of another syntax. */
static const char shell_starters[] =
    "at batch bsub clush csh fish nu parallel pdsh pssh pwsh qsub rsh "
    "runuser sbatch script sg ssh sshpass su tcsh tmux watch xonsh";

/* These run the rest of their words as they are, unless given one of the options beside them. */
static const struct wrapper {
    const char *names;
    const char *letters, *long_options;
    size_t operands; /* before the program */
} wrappers[] = {
    {"busybox toybox builtin command exec doas dumb-init eatmydata ionice nice nohup numactl "
     "prlimit setpriv setsid stdbuf time tini unshare",
     "", ""},
    {"chroot chrt gosu taskset timeout", "", "", 1},
    {"env", "S", "--split-string"},
    {"sudo", "is", "--login --shell"},
    {"flock", "c", "--command", 1},
};

/* Whether `word` names one of these programs, with any folder or version, as /bin/bash-5.2 does. */
static bool names_one_of(const char *word, const char *programs)
{
    const char *name = basename(word);
    size_t length = strlen(name);
    while (length > 0 && strchr("0123456789.-", name[length - 1]))
        length--;
    GANG_AUTO_FREE char *bare = gang_format("%.*s", (int)length, name);
    return length > 0 && gang_text_is_among(bare, programs);
}

static const struct wrapper *find_wrapper(const char *word)
{
    for (size_t i = 0; i < GANG_COUNT(wrappers); i++)
        if (names_one_of(word, wrappers[i].names))
            return &wrappers[i];
    return NULL;
}

static bool has_option(const char *word, const char *letters, const char *long_options)
{
    if (word[0] != '-')
        return false;
    if (word[1] != '-')
        return strpbrk(word, letters) != NULL;
    GANG_AUTO_FREE char *name = gang_format("%.*s", (int)strcspn(word, "="), word);
    return gang_text_is_among(name, long_options);
}

static bool is_python(const char *word)
{
    return names_one_of(word, "python pypy ipython");
}

static bool is_known_program(const char *word)
{
    return gang_shell_is_shell(word) || is_python(word);
}

/* The index of the program that the wrappers in front start; or of an option with which a wrapper
 * starts a shell, and then `starts_shell` is set. */
static size_t skip_wrappers(char *const *words, size_t count, bool *starts_shell)
{
    const struct wrapper *wrapper = NULL;
    size_t operands = 0;
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i];
        if (find_wrapper(word)) {
            wrapper = find_wrapper(word);
            operands = wrapper->operands;
            continue;
        }
        if (!wrapper || is_known_program(word))
            return i;
        *starts_shell = has_option(word, wrapper->letters, wrapper->long_options);
        if (*starts_shell)
            return i;
        const char *before = words[i - 1];
        bool may_be_value = before[0] == '-' && !strchr(before, '=') && !gang_text_is(before, "--");
        if (word[0] == '-' || strchr(word, '=') || may_be_value)
            continue;
        if (operands-- == 0)
            return i;
    }
    return count;
}

struct shell_options {
    size_t operand; /* the index of the first word after them */
    bool has_script, reads_input;
};

/* Such a word, as in `bash $flags`, may turn out to be an option, or nothing at all. */
static bool is_unknown(const char *word)
{
    return *word && !word[strspn(word, GANG_MARK_EXPANSION)];
}

static struct shell_options read_shell_options(char *const *words, size_t count, size_t shell)
{
    struct shell_options options = {shell + 1};
    while (options.operand < count &&
           (strspn(words[options.operand], "-+") || is_unknown(words[options.operand]))) {
        const char *word = words[options.operand++];
        if (gang_text_is(word, "--") || gang_text_is(word, "-"))
            break;
        if (word[1] == '-') {
            options.operand += gang_text_is_among(word, "--rcfile --init-file --emulate");
            continue;
        }
        options.has_script = options.has_script || strchr(word, 'c');
        options.reads_input = options.reads_input || strchr(word, 's');
        for (const char *letter = word; *letter; letter++)
            options.operand += *letter == 'o' || *letter == 'O'; /* each takes an option's name */
    }
    return options;
}

static bool is_stream(const char *path)
{
    return strchr(path, *GANG_MARK_PIPE) || gang_text_starts(path, "/dev/") ||
           gang_text_starts(path, "/proc/");
}

/* Whether words[index] follows a -c as a script would, in a command whose program we do not know.
 */
static bool looks_like_script(char *const *words, size_t index)
{
    const char *flag = words[index - 1];
    size_t length = strlen(flag);
    bool is_short = flag[0] == '-' && isalpha((unsigned char)flag[1]) && flag[length - 1] == 'c';
    if (!is_short && !gang_text_is(flag, "--command"))
        return false;
    bool follows_unnamed =
        index > 1 && strpbrk(basename(words[index - 2]), GANG_MARK_VALUE GANG_MARK_EXPANSION);
    return strpbrk(words[index], " \t\n;|&") || (follows_unnamed && index == 2);
}

bool gang_shell_is_shell(const char *word)
{
    return names_one_of(word, posix_shells) || names_one_of(word, shell_starters);
}

/* Marks the script of the shell at words[shell], which is `use`. Returns its options. */
static struct shell_options classify_shell(char *const *words, size_t count, size_t shell,
                                           enum gang_word_use use, enum gang_word_use *uses)
{
    struct shell_options options = read_shell_options(words, count, shell);
    if (options.operand >= count || is_stream(words[options.operand]))
        options.reads_input = true;
    for (size_t i = shell + 1; options.has_script && i <= options.operand && i < count; i++)
        if (i == options.operand || is_unknown(words[i]))
            uses[i] = use;
    return options;
}

bool gang_shell_classify_words(char *const *words, size_t count, enum gang_word_use *uses)
{
    bool starts_shell = false;
    size_t program = skip_wrappers(words, count, &starts_shell);
    starts_shell =
        starts_shell || (program < count && names_one_of(words[program], shell_starters));
    for (size_t i = 0; i < count; i++)
        uses[i] = starts_shell && i >= program ? GANG_WORD_CODE : GANG_WORD_DATA;
    if (starts_shell)
        return true;

    bool reads_input = program + 1 < count && gang_text_is_among(words[program], ". source") &&
                       is_stream(words[program + 1]);
    bool is_for_python = false;
    for (size_t i = program; i < count; i++) {
        is_for_python = is_for_python || is_python(words[i]);
        if (i > program && !is_for_python && looks_like_script(words, i))
            uses[i] = GANG_WORD_CODE;
        if (!names_one_of(words[i], posix_shells))
            continue;
        /* Any other program in front, such as docker or xargs, may change the script on its way. */
        enum gang_word_use use = i == program ? GANG_WORD_SCRIPT : GANG_WORD_CODE;
        struct shell_options options = classify_shell(words, count, i, use, uses);
        reads_input = reads_input || options.reads_input || names_one_of(words[program], "xargs");
        if (options.has_script)
            i = options.operand;
    }
    return reads_input;
}
