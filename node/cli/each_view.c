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

void visit_print_lines(struct each_result *run)
{
    if (run->state != EACH_RAN) {
        cli_complain(0, "%s %s: %s", run->node,
                     run->state == EACH_SKIPPED ? "is skipped" : "could not run it", run->why.text);
        return;
    }
    print_labelled(stdout, run->node, &run->out);
    print_labelled(stderr, run->node, &run->errors);
    if (run->status)
        cli_complain(0, "%s: exit status %u", run->node, run->status);
}

static void append_field(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, ", \"%s\": ", key);
    text_append_json(out, value);
}

void visit_print_json(struct each_result *run, bool is_first)
{
    struct buf text = {0};
    bool ran = run->state == EACH_RAN;
    buf_printf(&text, "%s\n  {\"node\": ", is_first ? "[" : ",");
    text_append_json(&text, run->node);
    append_field(&text, "result",
                 run->state == EACH_SKIPPED ? "skipped"
                 : ran && !run->status      ? "ok"
                                            : "failed");
    if (ran)
        buf_printf(&text, ", \"status\": %u", run->status);
    else
        buf_printf(&text, ", \"status\": null");
    append_field(&text, "reason", ran ? "" : run->why.text);
    append_field(&text, "stdout", as_text(&run->out));
    append_field(&text, "stderr", as_text(&run->errors));
    printf("%s}", buf_text(&text));
    buf_free(&text);
}
