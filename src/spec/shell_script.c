/* The lexer for shell scripts. It finds how each place in a script is quoted, and hands each simple
 * command to shell_hazards.c. It follows POSIX's grammar, with bash's additions. Where the shells
 * differ, or the script is not whole, every place is left unknown. */
#include "spec/shell.h"

#include "base/memory.h"
#include "base/text.h"
#include "spec/shell_hazards.h"

#include <string.h>

enum {
    DEEPEST = 32,
    MOST_DOCUMENTS = 16, /* that begin on one line */
};

struct document {
    char *delimiter;
    bool is_quoted, strips_tabs;
};

struct lexer {
    struct gang_shell_script *script;
    const char *start, *at, *end;
    int depth;
    bool is_lost;     /* it has met something that it cannot read with certainty */
    size_t variables; /* how many have been expanded so far */
    struct document documents[MOST_DOCUMENTS]; /* whose bodies start on the next line */
    size_t document_count;
    struct gang_shell_history history;
};

struct command {
    struct gang_shell_word *words;
    size_t count;
};

static void read_commands(struct lexer *lexer, bool in_parentheses);
static void read_expanding(struct lexer *lexer, struct gang_buffer *text, char closing);
static void read_text(struct gang_shell_script *script, const char *text, int depth);

static bool is_at(const struct lexer *lexer, const char *text)
{
    return strlen(text) <= (size_t)(lexer->end - lexer->at) && gang_text_starts(lexer->at, text);
}

static bool accept(struct lexer *lexer, const char *text)
{
    if (!is_at(lexer, text))
        return false;
    lexer->at += strlen(text);
    return true;
}

static bool has_more(const struct lexer *lexer)
{
    return !lexer->is_lost && lexer->at < lexer->end;
}

static void expect(struct lexer *lexer, const char *closing)
{
    lexer->is_lost = !accept(lexer, closing) || lexer->is_lost;
}

static void set_context(struct lexer *lexer, const char *start, const char *end,
                        enum gang_shell_context context)
{
    memset(lexer->script->contexts + (start - lexer->start), (int)context, (size_t)(end - start));
}

/* Moves one byte into `text`. */
static void take(struct lexer *lexer, struct gang_buffer *text, enum gang_shell_context context)
{
    set_context(lexer, lexer->at, lexer->at + 1, context);
    gang_buffer_append(text, lexer->at++, 1);
}

static void read_single_quoted(struct lexer *lexer, struct gang_buffer *text)
{
    while (has_more(lexer) && *lexer->at != '\'')
        take(lexer, text, GANG_IN_SINGLE_QUOTES);
    expect(lexer, "'");
}

/* $'...' has escapes in bash, and none in dash. They agree on its end unless a quote is escaped. */
static void read_escaped_string(struct lexer *lexer, struct gang_buffer *text)
{
    while (has_more(lexer) && *lexer->at != '\'') {
        lexer->is_lost = is_at(lexer, "\\'");
        if (!accept(lexer, "\\\\"))
            take(lexer, text, GANG_IN_UNKNOWN);
    }
    expect(lexer, "'");
}

/* The shell takes one layer of backslashes off the commands before it reads them. */
static void read_backquoted(struct lexer *lexer)
{
    const char *start = lexer->at, *outer_end = lexer->end, *close = start;
    GANG_AUTO_BUFFER struct gang_buffer commands = {0};
    bool has_escapes = false;
    for (; close < outer_end && *close != '`'; close++) {
        if (*close == '\\' && close + 1 < outer_end && strchr("\\`$\"", close[1])) {
            has_escapes = true;
            close++;
        }
        gang_buffer_append(&commands, close, 1);
    }
    if (has_escapes) {
        read_text(lexer->script, gang_buffer_text(&commands), lexer->depth + 1);
        lexer->variables++;
    } else {
        lexer->end = close;
        read_commands(lexer, false);
        lexer->end = outer_end;
    }
    lexer->at = close;
    expect(lexer, "`");
}

static bool read_expansion(struct lexer *lexer, struct gang_buffer *text, bool is_quoted);

/* Reads on to the bracket that closes ${, $(( or $[. */
static void read_bracketed(struct lexer *lexer, const char brackets[2], bool is_quoted,
                           enum gang_shell_context context)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    const char *start = lexer->at;
    lexer->is_lost = ++lexer->depth > DEEPEST || lexer->is_lost;
    for (int open = 1; has_more(lexer);) {
        if (read_expansion(lexer, &text, is_quoted))
            continue;
        char letter = *lexer->at++;
        open += (letter == brackets[0] && letter != '{') - (letter == brackets[1]);
        if (open == 0) {
            set_context(lexer, start, lexer->at, context);
            lexer->depth--;
            return;
        }
        if (letter == '\\' && has_more(lexer))
            lexer->at++;
        else if (letter == '"')
            read_expanding(lexer, &text, '"');
        else if (letter == '\'' && is_quoted) /* a quote to some shells, and a letter to others */
            lexer->is_lost = true;
        else if (letter == '\'')
            read_single_quoted(lexer, &text);
    }
    lexer->is_lost = true;
}

static void read_arithmetic(struct lexer *lexer, const char brackets[2])
{
    lexer->script->evaluates_data = true;
    read_bracketed(lexer, brackets, true, GANG_IN_ARITHMETIC);
}

/* After ${. Only a name, alone or with one of POSIX's operators, is sure to evaluate nothing. */
static void read_parameter(struct lexer *lexer, bool is_quoted)
{
    const char *name = lexer->at + is_at(lexer, "#");
    const char *rest = name + GANG_MAX(strspn(name, GANG_SHELL_NAME_LETTERS), strspn(name, "@*"));
    if (gang_text_starts(rest, "[@]"))
        rest += strlen("[@]");
    bool is_simple = *rest == ':' ? strspn(rest + 1, "-=?+") : strspn(rest, "}-=?+#%/");
    lexer->script->evaluates_data = lexer->script->evaluates_data || !is_simple;
    read_bracketed(lexer, "{}", is_quoted, GANG_IN_UNKNOWN);
}

/* A here-document that began before $( has its body after the line on which that ends. */
static void read_substitution(struct lexer *lexer)
{
    const char *start = lexer->at;
    size_t waiting = lexer->document_count;
    read_commands(lexer, true);
    if (waiting != lexer->document_count ||
        (waiting && memchr(start, '\n', (size_t)(lexer->at - start))))
        lexer->is_lost = true;
}

/* Reads the expansion that starts here, if one does. */
static bool read_expansion(struct lexer *lexer, struct gang_buffer *text, bool is_quoted)
{
    if (accept(lexer, "`")) {
        read_backquoted(lexer);
    } else if (accept(lexer, "$((")) {
        read_arithmetic(lexer, "()");
        expect(lexer, ")");
    } else if (accept(lexer, "$[")) {
        read_arithmetic(lexer, "[]");
    } else if (accept(lexer, "$(")) {
        read_substitution(lexer);
    } else if (accept(lexer, "${")) {
        lexer->variables++;
        read_parameter(lexer, is_quoted);
    } else if (is_at(lexer, "$") && lexer->at + 1 < lexer->end &&
               strchr(GANG_SHELL_NAME_LETTERS "@*#?$!-", lexer->at[1])) {
        lexer->variables++;
        lexer->at += 1 + GANG_MAX(strspn(lexer->at + 1, GANG_SHELL_NAME_LETTERS), 1);
    } else {
        return false;
    }
    gang_buffer_print(text, GANG_MARK_EXPANSION);
    return true;
}

/* After a backslash. A variable could not stand there, since its own first letter would be escaped.
 */
static void read_escape(struct lexer *lexer, struct gang_buffer *text)
{
    if (has_more(lexer) && !accept(lexer, "\n"))
        take(lexer, text, GANG_IN_UNKNOWN);
}

/* Text in double quotes; or with no `closing`, the body of a here-document. */
static void read_expanding(struct lexer *lexer, struct gang_buffer *text, char closing)
{
    while (has_more(lexer) && *lexer->at != closing) {
        if (accept(lexer, "\\"))
            read_escape(lexer, text);
        else if (!read_expansion(lexer, text, true))
            take(lexer, text, GANG_IN_DOUBLE_QUOTES);
    }
    if (closing)
        expect(lexer, "\"");
}

static struct gang_shell_word read_word(struct lexer *lexer)
{
    struct gang_shell_word word = {.start = lexer->at};
    size_t variables = lexer->variables;
    while (has_more(lexer)) {
        if (accept(lexer, "<(") || accept(lexer, ">(")) {
            read_substitution(lexer);
            gang_buffer_print(&word.text, GANG_MARK_PIPE);
        } else if (accept(lexer, "=(")) { /* an array of bash's */
            read_substitution(lexer);
            gang_buffer_print(&word.text, "=" GANG_MARK_EXPANSION);
        } else if (strchr(" \t\n;&|<>()", *lexer->at)) {
            break;
        } else if (accept(lexer, "\\")) {
            read_escape(lexer, &word.text);
        } else if (accept(lexer, "'")) {
            read_single_quoted(lexer, &word.text);
        } else if (accept(lexer, "$'")) {
            read_escaped_string(lexer, &word.text);
        } else if (accept(lexer, "\"")) {
            read_expanding(lexer, &word.text, '"');
        } else if (!read_expansion(lexer, &word.text, false)) {
            take(lexer, &word.text, GANG_IN_WORD);
        }
    }
    word.end = lexer->at;
    word.has_variable = lexer->variables != variables;
    return word;
}

static void skip_blanks(struct lexer *lexer)
{
    while (accept(lexer, " ") || accept(lexer, "\t") || accept(lexer, "\\\n"))
        continue;
}

static const char *find_line_end(const struct lexer *lexer, const char *line)
{
    const char *newline = memchr(line, '\n', (size_t)(lexer->end - line));
    return newline ? newline : lexer->end;
}

/* After <<. */
static void open_document(struct lexer *lexer)
{
    bool strips_tabs = accept(lexer, "-");
    skip_blanks(lexer);
    struct gang_shell_word word = read_word(lexer);
    GANG_AUTO_FREE char *written = gang_format("%.*s", (int)(word.end - word.start), word.start);
    const char *delimiter = gang_buffer_text(&word.text);
    if (lexer->document_count == MOST_DOCUMENTS || !gang_text_is_valid(delimiter)) {
        lexer->is_lost = true;
    } else {
        json_object_set(lexer->script->delimiters, delimiter, json_true());
        lexer->documents[lexer->document_count++] = (struct document){
            gang_format("%s", delimiter), strpbrk(written, "'\"\\") != NULL, strips_tabs};
    }
    gang_buffer_free(&word.text);
}

/* The start of the line that ends a here-document whose body starts here. */
static const char *find_document_end(struct lexer *lexer, const struct document *document)
{
    for (const char *line = lexer->at; line < lexer->end; line = find_line_end(lexer, line) + 1) {
        const char *text = line + (document->strips_tabs ? strspn(line, "\t") : 0);
        if (!gang_text_starts(text, document->delimiter) ||
            text + strlen(document->delimiter) != find_line_end(lexer, line))
            continue;
        if (!document->is_quoted && line > lexer->at && line[-2] == '\\')
            lexer->is_lost = true; /* the line may continue the one before */
        return line;
    }
    return lexer->end;
}

/* After a newline. */
static void read_documents(struct lexer *lexer)
{
    struct document documents[MOST_DOCUMENTS];
    size_t count = lexer->document_count;
    memcpy(documents, lexer->documents, sizeof documents);
    lexer->document_count = 0;
    for (size_t i = 0; i < count; i++) {
        GANG_AUTO_BUFFER struct gang_buffer body = {0};
        const char *outer_end = lexer->end, *end = find_document_end(lexer, &documents[i]);
        lexer->end = end;
        if (documents[i].is_quoted)
            set_context(lexer, lexer->at, end, GANG_IN_QUOTED_DOCUMENT);
        else
            read_expanding(lexer, &body, '\0');
        lexer->end = outer_end;
        lexer->at = find_line_end(lexer, end);
        accept(lexer, "\n");
        free(documents[i].delimiter);
    }
}

/* Reads the redirection that starts here, if one does. */
static bool read_redirection(struct lexer *lexer)
{
    if (is_at(lexer, "<(") || is_at(lexer, ">(") || !strchr("<>", *lexer->at))
        return false;
    if (!is_at(lexer, "<<<") && accept(lexer, "<<")) {
        open_document(lexer);
        return true;
    }
    bool writes = is_at(lexer, ">"), duplicates = is_at(lexer, ">&");
    if (!accept(lexer, "<<<") && !accept(lexer, ">>") && !accept(lexer, "<>") &&
        !accept(lexer, ">&") && !accept(lexer, "<&") && !accept(lexer, ">|"))
        lexer->at++;
    skip_blanks(lexer);
    struct gang_shell_word target = read_word(lexer);
    /* bash expands the word after >& twice. */
    if (duplicates && !gang_text_is_valid(gang_buffer_text(&target.text)))
        lexer->script->runs_data = true;
    if (writes && !duplicates)
        gang_shell_note_written(&lexer->history, &target);
    gang_buffer_free(&target.text);
    return true;
}

static void take_as_code(struct lexer *lexer, struct gang_shell_word *word)
{
    set_context(lexer, word->start, word->end, GANG_IN_CODE);
    lexer->script->runs_data = lexer->script->runs_data || word->has_variable;
    read_text(lexer->script, gang_buffer_text(&word->text), lexer->depth + 1);
}

static void clear_command(struct command *command)
{
    for (size_t i = 0; i < command->count; i++)
        gang_buffer_free(&command->words[i].text);
    free(command->words);
    *command = (struct command){0};
}

/* Notes what a whole simple command runs as code, and clears it. */
static void finish_command(struct lexer *lexer, struct command *command)
{
    GANG_AUTO_FREE bool *is_code = gang_allocate(command->count + 1, sizeof *is_code);
    gang_shell_find_hazards(lexer->script, &lexer->history, command->words, command->count,
                            is_code);
    for (size_t i = 0; i < command->count; i++)
        if (is_code[i])
            take_as_code(lexer, &command->words[i]);
    clear_command(command);
}

/* Adds a word, and returns by how much that changes the number of open `case` commands. */
static int add_word(struct lexer *lexer, struct command *command)
{
    bool is_first = command->count == 0;
    if (!is_first) {
        const char *before = gang_buffer_text(&command->words[command->count - 1].text);
        const char *first = gang_buffer_text(&command->words[0].text);
        is_first = gang_shell_opens_command(before) && gang_shell_opens_command(first);
    }
    command->words = gang_grow(command->words, command->count, sizeof *command->words);
    struct gang_shell_word *word = &command->words[command->count++];
    *word = read_word(lexer);
    if (!is_first || word->end - word->start != (ptrdiff_t)strlen("case"))
        return 0;
    return gang_text_starts(word->start, "case") - gang_text_starts(word->start, "esac");
}

/* Reads to the end, or with `in_parentheses` to just after the one that closes. */
static void read_commands(struct lexer *lexer, bool in_parentheses)
{
    __attribute__((cleanup(clear_command))) struct command command = {0};
    int open_cases = 0; /* in which ) ends a pattern */
    lexer->is_lost = ++lexer->depth > DEEPEST || lexer->is_lost;
    for (skip_blanks(lexer); has_more(lexer); skip_blanks(lexer)) {
        if (is_at(lexer, ")") && open_cases <= 0)
            break;
        if (is_at(lexer, "#")) {
            set_context(lexer, lexer->at, find_line_end(lexer, lexer->at), GANG_IN_WORD);
            lexer->at = find_line_end(lexer, lexer->at);
        } else if (accept(lexer, ")")) {
            clear_command(&command);
        } else if (accept(lexer, "((")) {
            read_arithmetic(lexer, "()");
            expect(lexer, ")");
        } else if (accept(lexer, "(")) {
            finish_command(lexer, &command);
            read_commands(lexer, true);
        } else if (accept(lexer, "\n")) {
            finish_command(lexer, &command);
            read_documents(lexer);
        } else if (is_at(lexer, "&>")) {
            lexer->at++;
        } else if (strchr(";&|", *lexer->at)) {
            lexer->at++;
            finish_command(lexer, &command);
        } else if (!read_redirection(lexer)) {
            open_cases += add_word(lexer, &command);
        }
    }
    finish_command(lexer, &command);
    if (in_parentheses)
        expect(lexer, ")");
    else if (lexer->at < lexer->end)
        lexer->is_lost = true;
    lexer->depth--;
}

static void lex(struct gang_shell_script *script, const char *text, int depth)
{
    size_t length = strlen(text);
    *script = (struct gang_shell_script){gang_allocate(length + 1, 1), json_object()};
    json_auto_t *written = json_object();
    struct lexer lexer = {script,        text,  text,
                          text + length, depth, .history = {.written = written}};
    read_commands(&lexer, false);
    for (size_t i = 0; i < lexer.document_count; i++)
        free(lexer.documents[i].delimiter);
    if (lexer.is_lost) {
        memset(script->contexts, GANG_IN_UNKNOWN, length);
        script->runs_data = true;
    }
}

/* Adds to `script` the dangers of code that it runs in its turn. */
static void read_text(struct gang_shell_script *script, const char *text, int depth)
{
    struct gang_shell_script inner;
    lex(&inner, text, depth);
    script->runs_data = script->runs_data || inner.runs_data;
    script->evaluates_data = script->evaluates_data || inner.evaluates_data;
    json_object_update(script->delimiters, inner.delimiters);
    gang_shell_script_free(&inner);
}

void gang_shell_script_read(struct gang_shell_script *script, const char *text)
{
    lex(script, text, 0);
}

void gang_shell_script_free(struct gang_shell_script *script)
{
    free(script->contexts);
    json_decref(script->delimiters);
    *script = (struct gang_shell_script){0};
}
