#include "toolchain/compiler/response_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/policy/realpath.h"

/* Files may name each other in a circle, so all that one word leads to shares a budget. */
struct response_expansion {
    const char *cwd;
    struct strings *words;
    struct plan *plan;
    size_t bytes_left;
};

/* For gcc and clang alike, a backslash escapes the next byte even between single quotes. */
static const char *take_word(const char *text, struct buf *word)
{
    for (char quote = 0; *text && (quote || !isspace((unsigned char)*text)); text++) {
        if (*text == '\\' && text[1])
            buf_append(word, ++text, 1);
        else if (*text == quote)
            quote = 0;
        else if (!quote && (*text == '"' || *text == '\''))
            quote = *text;
        else
            buf_append(word, text, 1);
    }
    return text;
}

void response_split(const char *text, struct strings *words)
{
    while (*(text += strspn(text, " \t\n\v\f\r"))) {
        struct buf word = {0};
        text = take_word(text, &word);
        strings_adopt(words, buf_take_text(&word));
    }
}

static bool read_text(struct response_expansion *expansion, const char *name, struct buf *text)
{
    struct plan *plan = expansion->plan;
    enum file_kind kind = realpath_kind(expansion->cwd, name);
    if (kind == FILE_STREAM) {
        plan_run_locally(plan, PLACE_LOCAL_NOW, "reads options from the stream %s", name);
        return false;
    }
    char *path = path_join(expansion->cwd, name);
    strings_adopt(&plan->inputs, path);
    if (kind != FILE_REGULAR || file_read(path, expansion->bytes_left, text, NULL) ||
        strlen(buf_text(text)) != text->size) {
        plan_run_locally(plan, PLACE_LOCAL, "response file %s is unreadable, too large or not text",
                         name);
        return false;
    }
    expansion->bytes_left -= text->size;
    return true;
}

static void expand(struct response_expansion *expansion, const char *word)
{
    struct plan *plan = expansion->plan;
    if (expansion->words->count >= LIMIT_ARGUMENTS ||
        (word[0] == '@' && plan->inputs.count >= LIMIT_RESPONSE_FILES)) {
        plan_run_locally(plan, PLACE_LOCAL, "too many arguments or response files");
        return;
    }
    struct buf text = {0};
    struct strings inner = {0};
    if (word[0] == '@' && read_text(expansion, word + 1, &text))
        response_split(buf_text(&text), &inner);
    else
        strings_add(expansion->words, word);
    for (size_t i = 0; i < inner.count; i++)
        expand(expansion, inner.items[i]);
    strings_free(&inner);
    buf_free(&text);
}

void response_expand(const char *cwd, const char *word, struct strings *words, struct plan *plan)
{
    expand(&(struct response_expansion){cwd, words, plan, LIMIT_COMMAND}, word);
}
