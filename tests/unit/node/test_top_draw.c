#include "tests/unit/unit.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "node/top/draw.h"

/* Half of each PC's cores run the watcher's tasks. */
static char *draw(unsigned pcs, uint32_t cores, const char *prefix, int width, int height)
{
    struct snapshot snapshot = {0};
    struct buf text = {0};
    for (unsigned i = 0; i < pcs; i++) {
        struct snapshot_pc pc = {.status = {.cpus = cores, .slots = cores, .load_percent = 1250},
                                 .in = 1200000,
                                 .hits = 17,
                                 .lookups = 20};
        text_format(pc.status.name, sizeof pc.status.name, "%s%03u", prefix, i);
        for (uint32_t core = 0; core < cores / 2; core++)
            VEC_PUSH(pc.lanes, ((struct snapshot_lane){.use = LANE_YOURS, .file = "main.c"}));
        VEC_PUSH(snapshot.pcs, pc);
    }
    draw_snapshot(&(struct canvas){.out = &text, .width = width, .height = height}, &snapshot);
    snapshot_free(&snapshot);
    int lines = 0;
    for (const char *line = buf_text(&text); *line; line += strcspn(line, "\n") + 1, lines++) {
        int cells = 0;
        for (const char *at = line; *at != '\n'; at++)
            cells += (*at & 0xc0) != 0x80;
        assert_true(cells <= width);
    }
    assert_true(lines <= height);
    return buf_text(&text);
}

static void assert_shows(char *text, unsigned pcs, const char *row)
{
    char expected[100];
    for (unsigned i = 0; i < pcs; i++) {
        text_format(expected, sizeof expected, "%03u %s", i, row);
        if (!strstr(text, expected))
            fail_msg("no '%s' in\n%s", expected, text);
    }
    free(text);
}

static void every_pc_fits_80_by_24(void **state)
{
    (void)state;
    assert_shows(draw(21, 4, "pc", 80, 24), 21,
                 "away    idle     12.5 1.2M     0   17 #main.c  #main.c  .        .");
    assert_shows(draw(30, 8, "pc", 80, 24), 30, "ai 12.5 1.2M   17 ####....");
    assert_shows(draw(30, 8, "computer-science-lab-", 80, 24), 30, "ai 12.5 1.2M   17 ####....");
    assert_shows(draw(30, 64, "pc", 80, 24), 30, "ai 12.5 1.2M   17 ########.......");
    assert_shows(draw(100, 4, "pc", 80, 24), 100, "ai ##..");
    char *text = draw(130, 4, "pc", 80, 24);
    assert_non_null(strstr(text, "130 PCs, 260/520 cores busy"));
    assert_non_null(strstr(text, "30 more PCs do not fit"));
    free(text);
}

static void no_size_is_overrun(void **state)
{
    (void)state;
    for (int width = 1; width < 200; width += 7)
        for (int height = 1; height < 50; height += 4)
            free(draw(30, 6, "salle-\xc3\xa9\xc3\xa9-", width, height));
}

static void a_name_cannot_reorder_the_line(void **state)
{
    (void)state;
    char *text = draw(1, 2, "a\xe2\x80\xaez", 80, 24);
    assert_null(strstr(text, "\xe2\x80\xae"));
    assert_non_null(strstr(text, "?z000"));
    free(text);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pc_fits_80_by_24),
        cmocka_unit_test(no_size_is_overrun),
        cmocka_unit_test(a_name_cannot_reorder_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
