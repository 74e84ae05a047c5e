#include "toolchain/compiler/specs_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc_options.h"

#define MOST_FILES 64

/* A compile does not expand these. */
static const char link_specs[] = "link* lib libgcc startfile endfile post_link";
/* These spell out a program to run. */
static const char command_specs[] = "invoke_as trad_capable_cpp";
/* These depend only on options and files. The driver sets that variable itself, or is sent it. */
static const char plain_functions[] =
    "if-exists* find-file(* replace-outfile(* remove-outfile(* version-compare(* gt(* sanitize(* "
    "debug-level-gt(* dwarf-version-gt(* getenv(GCC_EXEC_PREFIX";
/* What these ask for differs from run to run, or is planned only from the command line. */
static const unsigned unplanned_flags = CC_OTHER_CODE | CC_LTO | CC_MODULES | CC_GCC_MODULES |
                                        CC_PRECOMPILED | CC_TIME_TRACE | CC_PROFILE;

static bool option_is_plain(char *word)
{
    struct gcc_option option = gcc_read_arg(DIALECT_DRIVER, (char *[]){word, NULL}, 0).option;
    return !(option.flags & unplanned_flags) && !option.stamps_time &&
           option.action != OPTION_RUNS_LOCALLY && option.action != OPTION_NAMES_SETTINGS &&
           !strstr(word, "=native") && !strstr(word, "%(");
}

/* Conditions are ignored, so every option counts. They spell theirs without the dash. */
static bool body_is_plain(char *body)
{
    for (const char *call = body; (call = strstr(call, "%:")); call += 2)
        if (!word_part_is_in(call + 2, strcspn(call + 2, " \t"), plain_functions))
            return false;
    for (char *word; (word = strsep(&body, " \t{}:;,"));)
        if (word[0] == '@' || (word[0] == '-' && !option_is_plain(word)))
            return false;
    return true;
}

static bool take_directive(const char *line, struct strings *names)
{
    const char *start = strchr(line, '<'), *end = strrchr(line, '>');
    if (text_starts_with(line, "%rename"))
        return !strstr(line, "invoke_as") && !strstr(line, "trad_capable_cpp");
    if (!text_starts_with(line, "%include") || !start || !end || end < start)
        return false;
    char *name = mem_copy_bytes(start + 1, (size_t)(end - start - 1));
    if (!strings_contain(names, name))
        strings_add(names, name);
    free(name);
    return names->count <= MOST_FILES;
}

/* Takes a spec's body from `*rest`, which follows the colon. It ends at an empty line, and a new
 * line within it starts another command. */
static bool take_spec(const char *name, char **rest)
{
    char *body = *rest;
    while (!text_starts_with(body, "\n\n\n") && *body && strchr(" \t\n", *body))
        body++;
    char *end = strstr(body, "\n\n");
    end = end ? end : body + strlen(body) - text_ends_with(body, "\n");
    *rest = end + (*end != '\0');
    *end = '\0';
    if (word_is_in(name, link_specs))
        return true;
    return !word_is_in(name, command_specs) && !strchr(body, '\n') && body_is_plain(body);
}

/* As gcc does, ends each line with a line feed, and joins those that a backslash continues. */
static void normalize_lines(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        in += text_starts_with(in, "\r\n");
        if (*in != '\r' && *in != '\n')
            *out++ = *in;
        else if (out > text && out[-1] == '\\')
            out--;
        else
            *out++ = '\n';
    }
    *out = '\0';
}

/* Anything but a comment, a directive or *NAME: gives the commands for a suffix or a language. */
static bool text_is_plain(char *rest, struct strings *names)
{
    bool is_plain = true;
    normalize_lines(rest);
    while (is_plain && rest && *(rest += strspn(rest, " \t\n"))) {
        bool is_spec = *rest == '*';
        const char *head = strsep(&rest, is_spec ? ":" : "\n");
        if (is_spec)
            is_plain = rest && take_spec(head + 1, &rest);
        else if (*head != '#')
            is_plain = take_directive(head, names);
    }
    return is_plain;
}

bool specs_file_is_plain(const char *path, struct strings *names)
{
    struct buf bytes = {0};
    struct stat status;
    bool is_read = !stat(path, &status) && S_ISREG(status.st_mode) &&
                   !file_read(path, LIMIT_COMMAND, &bytes, NULL);
    char *text = mem_copy_text(buf_text(&bytes));
    bool is_plain = is_read && text_is_plain(text, names);
    free(text);
    buf_free(&bytes);
    return is_plain;
}
