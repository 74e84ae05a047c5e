#include "node/cli/each_view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "node/cli/commands.h"

/* A NUL becomes a byte that is not UTF-8, and is then treated as those are. */
static char *as_text(struct buf *bytes)
{
    for (size_t i = 0; i < bytes->size; i++)
        if (!bytes->data[i])
            bytes->data[i] = 0xff;
    return buf_text(bytes);
}

static void print_labelled(FILE *stream, const char *node, struct buf *bytes)
{
    for (char *rest = as_text(bytes); rest && *rest;) {
        fprintf(stream, "%s: ", node);
        for (char *line = strsep(&rest, "\n"); line;) {
            char *cell = strsep(&line, "\t");
            text_make_printable(cell);
            fprintf(stream, "%s%c", cell, line ? '\t' : '\n');
        }
    }
    fflush(stream);
}

void visit_print_lines(struct visit *visit)
{
    if (visit->fate != VISIT_RAN) {
        command_complain(0, "%s %s: %s", visit->node,
                         visit->fate == VISIT_SKIPPED ? "is skipped" : "could not run it",
                         visit->why.text);
        return;
    }
    print_labelled(stdout, visit->node, &visit->out);
    print_labelled(stderr, visit->node, &visit->errors);
    if (visit->status)
        command_complain(0, "%s: exit status %u", visit->node, visit->status);
}

static void append_field(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, ", \"%s\": ", key);
    text_append_json(out, value);
}

void visit_print_json(struct visit *visit, bool is_first)
{
    struct buf text = {0};
    bool ran = visit->fate == VISIT_RAN;
    buf_printf(&text, "%s\n  {\"node\": ", is_first ? "[" : ",");
    text_append_json(&text, visit->node);
    append_field(&text, "result",
                 visit->fate == VISIT_SKIPPED ? "skipped"
                 : ran && !visit->status      ? "ok"
                                              : "failed");
    if (ran)
        buf_printf(&text, ", \"status\": %u", visit->status);
    else
        buf_printf(&text, ", \"status\": null");
    append_field(&text, "reason", ran ? "" : visit->why.text);
    append_field(&text, "stdout", as_text(&visit->out));
    append_field(&text, "stderr", as_text(&visit->errors));
    printf("%s}", buf_text(&text));
    buf_free(&text);
}
