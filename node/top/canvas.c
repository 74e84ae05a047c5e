#include "node/top/canvas.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static const char *const style_codes[] = {
    [STYLE_BOLD] = "1",   [STYLE_FAINT] = "2",   [STYLE_RED] = "31",
    [STYLE_GREEN] = "32", [STYLE_YELLOW] = "33", [STYLE_CYAN] = "36",
};

/* Appends what fits in `space` cells, and returns how many that took. A character that takes no
 * cell could reorder or restyle the line, so it becomes '?'. */
static int fit(const char *text, int space, struct buf *out)
{
    int used = 0;
    while (*text) {
        wchar_t character = 0;
        size_t size = mbrtowc(&character, text, strlen(text), &(mbstate_t){0});
        bool is_valid = size <= strlen(text);
        int cells = is_valid ? wcwidth(character) : 0;
        if (used + MAX_OF(cells, 1) > space)
            break;
        buf_append(out, cells > 0 ? text : "?", cells > 0 ? size : 1);
        used += MAX_OF(cells, 1);
        text += is_valid ? size : 1;
    }
    return used;
}

void canvas_move_to(struct canvas *canvas, int x)
{
    x = MIN_OF(x, canvas->width);
    canvas->blanks += MAX_OF(x - canvas->x, 0);
    canvas->x = MAX_OF(x, canvas->x);
}

void canvas_put(struct canvas *canvas, enum canvas_style style, int width, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    struct buf shown = {0};
    int left = canvas->width - canvas->x, space = width ? MIN_OF(abs(width), left) : left;
    int end = canvas->x + space, used = fit(text, space, &shown);
    if (width < 0)
        canvas_move_to(canvas, end - used);
    if (used && canvas->y < canvas->height) {
        buf_printf(canvas->out, "%*s", canvas->blanks, "");
        if (canvas->has_colour && style != STYLE_PLAIN)
            buf_printf(canvas->out, "\033[%sm%s\033[m", style_codes[style], buf_text(&shown));
        else
            buf_append(canvas->out, shown.data, shown.size);
        canvas->blanks = 0;
    }
    canvas->x += used;
    if (width)
        canvas_move_to(canvas, end);
    buf_free(&shown);
}

/* After a full line the cursor is still on its last cell, which must not be erased. A new line
 * after the last row would scroll. */
void canvas_end_line(struct canvas *canvas)
{
    if (canvas->y < canvas->height) {
        if (canvas->is_live && canvas->x - canvas->blanks < canvas->width)
            buf_printf(canvas->out, "\033[K");
        if (!canvas->is_live || canvas->y + 1 < canvas->height)
            buf_printf(canvas->out, "\n");
        canvas->y++;
    }
    canvas->x = canvas->blanks = 0;
}
