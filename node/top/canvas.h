/* Lines of text that never run past the terminal's edge. */
#pragma once

#include "base/buf.h"

enum canvas_style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_FAINT,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_CYAN,
};

struct canvas {
    struct buf *out;
    int width, height;
    bool has_colour;
    bool is_live; /* it is drawn over the last one */
    int x, y;
    int blanks; /* that are owed before more text */
};

/* Cuts or pads the text to `width` cells, on the left if that is negative; 0 is its own width. */
void canvas_put(struct canvas *canvas, enum canvas_style style, int width, const char *format, ...)
    PRINTF_LIKE(4, 5);
void canvas_move_to(struct canvas *canvas, int x);
void canvas_end_line(struct canvas *canvas);
