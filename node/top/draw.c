#include "node/top/draw.h"

#include <inttypes.h>
#include <string.h>

#define OTHER_ROWS 3 /* the totals, the heading and the legend */
#define GAP 1
#define LONGEST_NAME 20
#define NARROWEST_LABEL 6
#define WIDEST_LABEL 24

struct top_layout {
    int least_width, width_besides_name;
    void (*draw_heading)(struct canvas *canvas, int name_width);
    void (*draw_figures)(struct canvas *canvas, const struct snapshot_pc *pc);
    const char *legend;
};

struct top_grid {
    const struct top_layout *layout;
    int columns, rows, column_width, name_width;
};

struct core_mark {
    char sign;
    enum canvas_style style;
};

static const struct core_mark busy_marks[] = {[LANE_OWN] = {'=', STYLE_YELLOW},
                                              [LANE_LENT] = {'+', STYLE_CYAN},
                                              [LANE_YOURS] = {'#', STYLE_GREEN}};

static int count_cores(const struct snapshot_pc *pc)
{
    return (int)MAX_OF(MAX_OF(pc->status.cpus, pc->status.slots), pc->lanes.count);
}

static struct core_mark mark_of(const struct snapshot_pc *pc, int core)
{
    if ((size_t)core < pc->lanes.count)
        return busy_marks[pc->lanes.items[core].use];
    return (struct core_mark){(uint32_t)core < pc->status.slots ? '.' : '-', STYLE_FAINT};
}

static void draw_labelled_lane(struct canvas *canvas, const struct snapshot_pc *pc, int core,
                               int width)
{
    const struct snapshot_lane *lane =
        (size_t)core < pc->lanes.count ? &pc->lanes.items[core] : NULL;
    struct core_mark mark = mark_of(pc, core);
    const char *label = !lane                   ? ""
                        : lane->file[0]         ? lane->file
                        : lane->use == LANE_OWN ? "own"
                                                : lane->origin;
    canvas_put(canvas, mark.style, width - 1, "%c%s", mark.sign, label);
    canvas_move_to(canvas, canvas->x + 1);
}

/* A word for each core, else a sign for each, else a sign for several. */
static void draw_lanes(struct canvas *canvas, const struct snapshot_pc *pc, int width)
{
    int cores = count_cores(pc);
    if (cores < 1)
        return;
    int cells = MIN_OF(cores, width), each = width / cores;
    for (int i = 0; i < cells; i++) {
        struct core_mark mark = mark_of(pc, i * cores / cells);
        if (each >= NARROWEST_LABEL)
            draw_labelled_lane(canvas, pc, i, MIN_OF(each, WIDEST_LABEL));
        else
            canvas_put(canvas, mark.style, 1, "%c", mark.sign);
    }
}

/* At most four characters. */
static const char *show_count(uint64_t count, char out[24])
{
    double value = (double)count;
    const char *unit = " kMGTPE";
    for (; value >= 999.5; unit++)
        value /= 1000;
    text_format(out, 24, "%.*f%.*s", *unit != ' ' && value < 9.95, value, *unit != ' ', unit);
    return out;
}

static void draw_count(struct canvas *canvas, int width, uint64_t count)
{
    char text[24];
    canvas_put(canvas, count ? STYLE_PLAIN : STYLE_FAINT, -width, "%s", show_count(count, text));
}

static void draw_load(struct canvas *canvas, const struct node_status *status)
{
    double load = MIN_OF(status->load_percent / 100.0, 9999);
    canvas_put(canvas, STYLE_PLAIN, -5, "%.*f", load < 99.9, load);
}

static enum canvas_style owner_style(const struct node_status *status)
{
    return status->owner_present ? STYLE_YELLOW : STYLE_PLAIN;
}

static void draw_full_heading(struct canvas *canvas, int name_width)
{
    canvas_put(canvas, STYLE_BOLD, 0, "%-*s OWNER   PRIORITY LOAD IN/s OUT/s HITS CORES",
               name_width, "PC");
}

static void draw_full_figures(struct canvas *canvas, const struct snapshot_pc *pc)
{
    const struct node_status *status = &pc->status;
    canvas_put(canvas, owner_style(status), 9, " %s", owner_name(status));
    canvas_put(canvas, STYLE_PLAIN, 8, "%s", priority_name(status->priority));
    draw_load(canvas, status);
    draw_count(canvas, 5, pc->in);
    draw_count(canvas, 6, pc->out);
    draw_count(canvas, 5, pc->hits);
}

static void draw_brief_heading(struct canvas *canvas, int name_width)
{
    canvas_put(canvas, STYLE_BOLD, 0, "%-*s OP", name_width, "PC");
}

static void draw_brief_figures(struct canvas *canvas, const struct snapshot_pc *pc)
{
    canvas_put(canvas, owner_style(&pc->status), 3, " %c%c", pc->status.owner_present ? 'P' : 'a',
               "inr"[pc->status.priority]);
}

static void draw_compact_heading(struct canvas *canvas, int name_width)
{
    draw_brief_heading(canvas, name_width);
    canvas_put(canvas, STYLE_BOLD, 0, " LOAD  B/s HITS CORES");
}

static void draw_compact_figures(struct canvas *canvas, const struct snapshot_pc *pc)
{
    draw_brief_figures(canvas, pc);
    draw_load(canvas, &pc->status);
    draw_count(canvas, 5, pc->in + pc->out);
    draw_count(canvas, 5, pc->hits);
}

#define BRIEF_LEGEND "O: Present, away  P: realtime, normal, idle"

/* The fullest first. `width_besides_name` leaves a few cells for the lanes. */
static const struct top_layout layouts[] = {
    {64, 47, draw_full_heading, draw_full_figures, ""},
    {36, 27, draw_compact_heading, draw_compact_figures, BRIEF_LEGEND},
    {15, 8, draw_brief_heading, draw_brief_figures, BRIEF_LEGEND},
};

static struct top_grid plan_grid(const struct canvas *canvas, const struct snapshot *snapshot)
{
    int count = MAX_OF((int)snapshot->pcs.count, 1), longest = 2;
    for (size_t i = 0; i < snapshot->pcs.count; i++)
        longest = MAX_OF(longest, (int)strlen(snapshot->pcs.items[i].status.name));
    struct top_grid grid = {0};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        int rows = MAX_OF(canvas->height - OTHER_ROWS - (i ? 1 : 0), 1);
        int needed = (count - 1) / rows + 1;
        int most = (canvas->width + GAP) / (layouts[i].least_width + GAP);
        grid = (struct top_grid){.layout = &layouts[i], .columns = MAX_OF(MIN_OF(needed, most), 1)};
        grid.rows = MIN_OF((count - 1) / grid.columns + 1, rows);
        if (needed <= most)
            break;
    }
    grid.column_width = (canvas->width + GAP) / grid.columns - GAP;
    int space = MAX_OF(grid.column_width - grid.layout->width_besides_name, 2);
    grid.name_width = MIN_OF(MIN_OF(longest, LONGEST_NAME), space);
    return grid;
}

/* The PCs of a room differ in the ends of their names. */
static void draw_name(struct canvas *canvas, const struct snapshot_pc *pc, int width)
{
    const char *name = pc->status.name;
    enum canvas_style style = pc->is_missing ? STYLE_RED : pc->is_self ? STYLE_BOLD : STYLE_PLAIN;
    bool is_cut = strlen(name) > (size_t)width;
    if (is_cut)
        name += strlen(name) - (size_t)width + 1;
    while ((*name & 0xc0) == 0x80)
        name++;
    canvas_put(canvas, style, width, "%s%s", is_cut ? "~" : "", name);
}

static void draw_pc(struct canvas *canvas, const struct top_grid *grid,
                    const struct snapshot_pc *pc)
{
    int end = canvas->x + grid->column_width;
    draw_name(canvas, pc, grid->name_width);
    if (pc->is_missing) {
        canvas_put(canvas, STYLE_RED, 0, " missing");
        return;
    }
    grid->layout->draw_figures(canvas, pc);
    canvas_move_to(canvas, canvas->x + 1);
    draw_lanes(canvas, pc, end - canvas->x);
}

static void draw_totals(struct canvas *canvas, const struct snapshot *snapshot)
{
    uint64_t missing = 0, busy = 0, cores = 0, queued = 0, sent = 0, hits = 0, lookups = 0;
    char traffic[24];
    for (size_t i = 0; i < snapshot->pcs.count; i++) {
        const struct snapshot_pc *pc = &snapshot->pcs.items[i];
        missing += pc->is_missing;
        if (pc->is_missing)
            continue;
        busy += pc->lanes.count;
        cores += (uint64_t)count_cores(pc);
        queued += pc->status.queued;
        sent += pc->out;
        hits += pc->hits;
        lookups += pc->lookups;
    }
    canvas_put(canvas, STYLE_BOLD, 0, "%zu PC%s", snapshot->pcs.count,
               text_plural(snapshot->pcs.count));
    if (missing)
        canvas_put(canvas, STYLE_RED, 0, " (%" PRIu64 " missing)", missing);
    canvas_put(canvas, STYLE_PLAIN, 0,
               ", %" PRIu64 "/%" PRIu64 " cores busy, %" PRIu64 " queued, %sB/s", busy, cores,
               queued, show_count(sent, traffic));
    if (lookups)
        canvas_put(canvas, STYLE_PLAIN, 0, ", %" PRIu64 "%% cache hits", 100 * hits / lookups);
    canvas_end_line(canvas);
}

static void draw_legend(struct canvas *canvas, const struct top_grid *grid, size_t count)
{
    size_t shown = (size_t)grid->rows * (size_t)grid->columns;
    if (count > shown)
        canvas_put(canvas, STYLE_BOLD, 0, "%zu more PCs do not fit.  ", count - shown);
    if (grid->layout->legend[0]) {
        canvas_put(canvas, STYLE_FAINT, 0, "%s", grid->layout->legend);
        canvas_end_line(canvas);
    }
    canvas_put(canvas, STYLE_GREEN, 0, "# yours");
    canvas_put(canvas, STYLE_CYAN, 0, "  + lent to others");
    canvas_put(canvas, STYLE_YELLOW, 0, "  = the PC's own");
    canvas_put(canvas, STYLE_FAINT, 0, "  . free  - not lent%s",
               canvas->is_live ? "   q quits" : "");
    canvas_end_line(canvas);
}

void draw_snapshot(struct canvas *canvas, const struct snapshot *snapshot)
{
    struct top_grid grid = plan_grid(canvas, snapshot);
    draw_totals(canvas, snapshot);
    for (int row = -1; row < grid.rows; row++) {
        for (int column = 0; column < grid.columns; column++) {
            int index = column * grid.rows + row;
            canvas_move_to(canvas, column * (grid.column_width + GAP));
            if (row < 0)
                grid.layout->draw_heading(canvas, grid.name_width);
            else if ((size_t)index < snapshot->pcs.count)
                draw_pc(canvas, &grid, &snapshot->pcs.items[index]);
        }
        canvas_end_line(canvas);
    }
    draw_legend(canvas, &grid, snapshot->pcs.count);
}
