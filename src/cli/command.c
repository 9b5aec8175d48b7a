/* Reading a subcommand's arguments, and printing its help, from its table of options. */
#include "cli/command.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define EACH_OPTION(subcommand, option)                                                            \
    for (size_t table = 0; table < GANG_COUNT((subcommand)->options); table++)                     \
        for (const struct gang_option *option = (subcommand)->options[table];                      \
             option && option->name; option++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void print_help(const struct gang_subcommand *subcommand)
{
    printf("Usage: gangline %s %s\n\n%s.\n", subcommand->name, subcommand->usage,
           subcommand->summary ? subcommand->summary : "Internal");
    if (subcommand->details)
        printf("\n%s\n", subcommand->details);
    printf("\nOptions:\n");
    EACH_OPTION(subcommand, option) {
        GANG_AUTO_FREE char *left =
            gang_format("%s%s%s %s", option->alias ? option->alias : "", option->alias ? ", " : "",
                        option->name, option->value ? option->value : "");
        if (option->help)
            printf("  %-24s%s\n", left, option->help);
    }
    printf("  %-24s%s\n", "-h, --help", "print this help");
}

/* By its whole name, which Hadoop's users write with one dash. */
static const struct gang_option *find_option(const struct gang_subcommand *subcommand,
                                             const char *word, const char **spelling)
{
    GANG_AUTO_FREE char *name = gang_format("%.*s", (int)strcspn(word, "="), word);
    EACH_OPTION(subcommand, option) {
        *spelling = option->name + !gang_text_starts(name, "--");
        if (gang_text_is(name, *spelling))
            return option;
    }
    return NULL;
}

/* Finds the option that `word` starts with. Its value is set only if the same word holds one. */
static int match_option(const struct gang_subcommand *subcommand, const char *word,
                        struct gang_given *given, struct gang_error *error)
{
    GANG_AUTO_FREE char *name = gang_format("%.*s", (int)strcspn(word, "="), word);
    struct gang_guess guess = {.word = name};
    if ((given->option = find_option(subcommand, word, &given->spelling))) {
        given->value = word[strlen(name)] ? word + strlen(name) + 1 : NULL;
        return 0;
    }
    EACH_OPTION(subcommand, option) {
        if (option->alias && gang_text_starts(word, option->alias) &&
            !isalpha((unsigned char)word[strlen(option->alias)])) {
            const char *rest = word + strlen(option->alias);
            *given =
                (struct gang_given){option, option->alias, *rest ? rest + (*rest == '=') : NULL};
            return 0;
        }
        if (option->help || strchr(option->name, '_'))
            gang_guess_offer(&guess, option->name);
    }
    if (guess.best)
        return gang_fail(error, "%s has no option %s; did you mean %s?", subcommand->name, name,
                         guess.best);
    return gang_fail(error, "%s has no option %s; %ssee `gangline %s --help`", subcommand->name,
                     name, subcommand->takes_command ? "put -- before your own command, or " : "",
                     subcommand->name);
}

/* Returns 1 if it took `next`, the word after, as the value. */
static int take_option(const struct gang_subcommand *subcommand, const char *word, const char *next,
                       struct gang_given *given, struct gang_error *error)
{
    if (match_option(subcommand, word, given, error) < 0)
        return -1;
    const char *wanted = given->option->value;
    if (given->value)
        return wanted ? 0 : gang_fail(error, "%s takes no value", given->spelling);
    if (wanted && (!next || gang_text_is(next, "--")))
        return gang_fail(error, "%s needs a value: %s %s", word, word, wanted);
    given->value = wanted ? next : "";
    return wanted != NULL;
}

/* Returns whether `word` is one more value of an option. */
static int goes_on(const struct gang_given *last, const struct gang_subcommand *subcommand,
                   const char *word, struct gang_error *error)
{
    if (!last->option->takes_many || strchr(last->option->value, '='))
        return last->option->takes_many && word[0] != '-' && strchr(word, '=');
    const struct gang_option *next = find_option(subcommand, word, &(const char *){NULL});
    bool is_ours = gang_text_is(word, "-n") || (next && word[1] == '-' && !strchr(next->name, '_'));
    if (is_ours)
        return gang_fail(
            error, "is %s Gangline's, or the program's? Put it before %s, or quote all of those",
            word, last->spelling);
    return !next && !gang_text_is(word, "--");
}

/* Takes an option and its values from the start of `words`, and returns how many more it took. */
static int take_values(struct gang_arguments *arguments, const struct gang_subcommand *subcommand,
                       char **words, int count, struct gang_error *error)
{
    struct gang_given *first = &arguments->given[arguments->given_count++];
    int taken = take_option(subcommand, words[0], count > 1 ? words[1] : NULL, first, error);
    for (int more; taken >= 0 && taken + 1 < count &&
                   (more = goes_on(first, subcommand, words[taken + 1], error));) {
        arguments->given[arguments->given_count++] =
            (struct gang_given){first->option, first->spelling, words[taken + 1]};
        taken = more < 0 ? -1 : taken + 1;
    }
    return taken;
}

static int check_operands(const struct gang_arguments *arguments,
                          const struct gang_subcommand *subcommand, struct gang_error *error)
{
    if (arguments->operand_count > subcommand->most_operands && subcommand->takes_command)
        return gang_fail(error, "put -- before the command, as in: gangline %s -n 2 -- %s %s",
                         subcommand->name, arguments->operands[0], arguments->operands[1]);
    if (arguments->operand_count > subcommand->most_operands ||
        arguments->operand_count < subcommand->least_operands)
        return gang_fail(error, "usage: gangline %s %s", subcommand->name, subcommand->usage);
    if (arguments->command && arguments->command_count == 0)
        return gang_fail(error, "there is no command after --");
    return 0;
}

int gang_arguments_parse(struct gang_arguments *arguments, const struct gang_subcommand *subcommand,
                         int argc, char **argv, struct gang_error *error)
{
    *arguments = (struct gang_arguments){
        .given = gang_allocate((size_t)argc, sizeof *arguments->given),
        .operands = gang_allocate((size_t)argc, sizeof *arguments->operands)};
    bool only_operands = false;
    for (int i = 0; i < argc && !arguments->command; i++) {
        char *word = argv[i];
        if (only_operands || word[0] != '-' || !word[1]) {
            arguments->operands[arguments->operand_count++] = word;
        } else if (gang_text_is(word, "--")) {
            only_operands = true;
            arguments->command = subcommand->takes_command ? argv + i + 1 : NULL;
            arguments->command_count = argc - i - 1;
        } else if (gang_text_is(word, "--help") || gang_text_is(word, "-help") ||
                   gang_text_is(word, "-h")) {
            print_help(subcommand);
            return 1;
        } else {
            int taken = take_values(arguments, subcommand, argv + i, argc - i, error);
            if (taken < 0)
                return -1;
            i += taken;
        }
    }
    return check_operands(arguments, subcommand, error);
}

void gang_arguments_free(struct gang_arguments *arguments)
{
    free(arguments->given);
    free(arguments->operands);
}

int gang_subcommand_run(const struct gang_subcommand *subcommand, int argc, char **argv,
                        struct gang_error *error)
{
    struct gang_arguments arguments;
    int result = gang_arguments_parse(&arguments, subcommand, argc, argv, error);
    result = result == 0 ? subcommand->run(&arguments, error) : GANG_MIN(result, 0);
    gang_arguments_free(&arguments);
    return result;
}

int gang_cli_exit_status(int status, struct gang_error *error)
{
    if (status >= 0 && fflush(stdout) != 0 && errno != EPIPE)
        status = gang_fail_errno(error, "cannot write to standard output");
    if (status < 0)
        gang_say("%s", error->text);
    return status < 0 ? GANG_EXIT_ERROR : status;
}

void gang_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
}
