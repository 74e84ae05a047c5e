/* Lays out `mesh top`. */
#pragma once

#include "node/top/canvas.h"
#include "node/top/snapshot.h"

/* In the fullest layout that has space for every PC. */
void draw_snapshot(struct canvas *canvas, const struct snapshot *snapshot);
