#include "toolchain/inputs/prefetch.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/inputs/include_scan.h"
#include "toolchain/inputs/prefetch_toolchain.h"
#include "toolchain/policy/language.h"

#define MOST_HABITS 64
#define MOST_QUESTIONS 1024
#define MOST_SYSTEM_DIRS 24
/* A bigger one is left until it is asked for, when the lender hashes its own copy meanwhile. */
#define LARGEST_GUESS (4 * MIB)
#define MOST_FILES_AT_ONCE 600 /* conditional includes can lead through all of Boost */

struct question {
    char *path;
    bool follow;
    enum want want;
};

struct habit {
    char *program;
    bool is_cxx, links;
    VEC(struct question) questions;
    struct strings system_dirs; /* the compiler's built-in include path */
    uint16_t stamp;             /* changes with system_dirs, so that files are rescanned */
};

struct habits {
    struct habit known[MOST_HABITS];
    size_t count;
    uint16_t stamps;
};

struct habits *habits_new(void)
{
    return mem_new(sizeof(struct habits));
}

void habits_free(struct habits *habits)
{
    for (size_t i = 0; i < habits->count; i++) {
        struct habit *habit = &habits->known[i];
        for (size_t j = 0; j < habit->questions.count; j++)
            free(habit->questions.items[j].path);
        free(habit->questions.items);
        strings_free(&habit->system_dirs);
        free(habit->program);
    }
    free(habits);
}

void foresight_free(struct foresight *foresight)
{
    free(foresight->replayed.items);
}

static struct habit *habit_of(const struct forecast *forecast)
{
    struct habits *habits = forecast->habits;
    bool links = forecast->plan->product == PRODUCT_LINK;
    for (size_t i = 0; i < habits->count; i++)
        if (habits->known[i].is_cxx == forecast->plan->is_cxx && habits->known[i].links == links &&
            !strcmp(habits->known[i].program, forecast->task->program))
            return &habits->known[i];
    if (habits->count == MOST_HABITS)
        return &habits->known[MOST_HABITS - 1];
    habits->known[habits->count] = (struct habit){.program = mem_copy_text(forecast->task->program),
                                                  .is_cxx = forecast->plan->is_cxx,
                                                  .links = links,
                                                  .stamp = ++habits->stamps};
    return &habits->known[habits->count++];
}

static size_t *replayed_of(const struct forecast *forecast, const struct habit *habit)
{
    size_t index = (size_t)(habit - forecast->habits->known);
    while (forecast->foresight->replayed.count <= index)
        VEC_PUSH(forecast->foresight->replayed, 0);
    return &forecast->foresight->replayed.items[index];
}

static void learn_question(struct habit *habit, const char *path, bool follow, enum want want)
{
    for (size_t i = 0; i < habit->questions.count; i++) {
        const struct question *known = &habit->questions.items[i];
        if (known->follow == follow && known->want == want && !strcmp(known->path, path))
            return;
    }
    if (habit->questions.count < MOST_QUESTIONS)
        VEC_PUSH(habit->questions, ((struct question){mem_copy_text(path), follow, want}));
}

static bool is_named(const struct item *item, const char *name)
{
    return item && !strcmp(path_name(item->path), name);
}

/* Such as include, include/x86_64-linux-gnu, c++/12 and c++/12/backward. */
static bool looks_like_include_root(const struct item *dir)
{
    const struct item *parent = dir->parent;
    bool is_target = strstr(path_name(dir->path), "-linux") || is_named(dir, "backward");
    return is_named(dir, "include") || is_named(parent, "c++") ||
           (is_target && (is_named(parent, "include") || is_named(parent->parent, "c++")));
}

/* A compiler looks at each of its include directories as it starts. */
static void learn_system_dirs(struct habits *habits, struct habit *habit, const struct item *item)
{
    for (; item->parent; item = item->parent) {
        if (item->kind != FACT_DIR || !looks_like_include_root(item) ||
            habit->system_dirs.count == MOST_SYSTEM_DIRS ||
            strings_contain(&habit->system_dirs, item->path))
            continue;
        strings_add(&habit->system_dirs, item->path);
        habit->stamp = ++habits->stamps;
    }
}

static void guess_questions(struct habit *habit, const char *program, const struct plan *plan)
{
    struct strings paths = {0};
    outfit_guess(program, plan, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        bool is_read = !stat(paths.items[i], &status) && (size_t)status.st_size <= LARGEST_GUESS &&
                       (plan->link.uses_lto || !text_ends_with(paths.items[i], "lto-wrapper"));
        learn_question(habit, paths.items[i], true, is_read ? WANT_CONTENT : WANT_STATUS);
    }
    strings_free(&paths);
}

/* What one lender had to ask, the others are told. */
static void replay(const struct forecast *forecast, struct habit *habit)
{
    const struct scope *scope = forecast->plan->scope;
    for (size_t *at = replayed_of(forecast, habit); *at < habit->questions.count; ++*at) {
        const struct question *question = &habit->questions.items[*at];
        const struct item *item =
            feed_tell_path(forecast->feed, scope, question->path, question->follow, question->want);
        if (item && strstr(item->path, "/include") && scope_is_toolchain(scope, item->path))
            learn_system_dirs(forecast->habits, habit, item);
    }
}

struct scan {
    const struct forecast *forecast;
    const struct habit *habit;
    VEC(struct item *) files, dirs;
};

static void add_file(struct scan *scan, struct item *item)
{
    if (item && item->kind == FACT_FILE && scan->files.count < MOST_FILES_AT_ONCE &&
        feed_first_visit(scan->forecast->feed, item, scan->habit->stamp))
        VEC_PUSH(scan->files, item);
}

static void add_dirs(struct scan *scan, const struct strings *paths)
{
    const struct forecast *forecast = scan->forecast;
    for (size_t i = 0; i < paths->count; i++) {
        struct item *dir = feed_tell_guess(forecast->feed, forecast->plan->scope,
                                           feed_catalog(forecast->feed)->root, paths->items[i]);
        if (dir && dir->kind == FACT_DIR)
            VEC_PUSH(scan->dirs, dir);
    }
}

static void read_includes(struct item *file)
{
    if (file->is_scanned || file->is_program || (size_t)file->status.st_size > MIB ||
        language_is_for_linker(file->path))
        return;
    struct buf source = {0};
    if (catalog_read(file, MIB, &source))
        includes_scan(buf_span(&source), &file->includes);
    file->is_scanned = true;
    buf_free(&source);
}

/* Every match is taken, not only the first, for the sake of #include_next. */
static void follow_include(struct scan *scan, struct item *beside, const char *include)
{
    struct feed *feed = scan->forecast->feed;
    const struct scope *scope = scan->forecast->plan->scope;
    struct item *near =
        include[0] == '"' ? feed_tell_guess(feed, scope, beside, include + 1) : NULL;
    add_file(scan, near);
    for (size_t i = 0; !near && i < scan->dirs.count; i++)
        add_file(scan, feed_tell_guess(feed, scope, scan->dirs.items[i], include + 1));
}

static void finish_scan(struct scan *scan)
{
    if (scan->files.count) {
        add_dirs(scan, &scan->forecast->plan->include_dirs);
        add_dirs(scan, &scan->habit->system_dirs);
    }
    for (size_t i = 0; i < scan->files.count; i++) {
        struct item *file = scan->files.items[i];
        read_includes(file);
        for (size_t j = 0; j < file->includes.count; j++) {
            /* Telling may refresh the file, which frees its list. */
            char include[LIMIT_PATH];
            text_copy(include, sizeof include, file->includes.items[j]);
            follow_include(scan, file->parent, include);
        }
    }
    free(scan->files.items);
    free(scan->dirs.items);
}

static void add_named(struct scan *scan, const struct strings *paths, enum want want)
{
    for (size_t i = 0; i < paths->count; i++)
        add_file(scan, feed_tell_path(scan->forecast->feed, scan->forecast->plan->scope,
                                      paths->items[i], true, want));
}

void foresight_prepare(const struct forecast *forecast)
{
    const struct plan *plan = forecast->plan;
    struct habit *habit = habit_of(forecast);
    struct scan scan = {.forecast = forecast, .habit = habit};
    char *program = path_join(forecast->task->cwd, forecast->task->program);
    feed_tell_path(forecast->feed, plan->scope, forecast->task->cwd, true, WANT_STATUS);
    feed_tell_path(forecast->feed, plan->scope, program, true, WANT_CONTENT);
    if (!habit->questions.count)
        guess_questions(habit, program, plan);
    free(program);
    replay(forecast, habit);
    for (size_t i = 0; i < plan->outputs.count; i++)
        feed_tell_path(forecast->feed, plan->scope, plan->outputs.items[i], true, WANT_STATUS);
    add_named(&scan, &plan->sources, WANT_CONTENT);
    add_named(&scan, &plan->inputs, WANT_STATUS);
    for (size_t i = 0; i < plan->link.inputs.count; i++)
        feed_tell_path(forecast->feed, plan->scope, plan->link.inputs.items[i], true, WANT_CONTENT);
    finish_scan(&scan);
}

void foresight_answer(const struct forecast *forecast, const char *path, bool follow,
                      enum want want)
{
    const struct plan *plan = forecast->plan;
    struct habit *habit = habit_of(forecast);
    struct scan scan = {.forecast = forecast, .habit = habit};
    struct item *item = feed_tell_path(forecast->feed, plan->scope, path, follow, want);
    if (!item)
        return;
    /* The next link is likely to want other libraries, and big ones. */
    bool is_library = plan->product == PRODUCT_LINK &&
                      (size_t)item->status.st_size > LARGEST_GUESS &&
                      text_ends_with(item->path, ".a");
    if (!is_library && (scope_is_toolchain(plan->scope, item->path) ||
                        !path_is_within(item->path, forecast->task->cwd)))
        learn_question(habit, path, follow, want);
    replay(forecast, habit);
    if (item->kind == FACT_FILE && item->is_hashed && !item->is_program &&
        !language_is_for_linker(item->path)) {
        add_file(&scan, item);
        add_named(&scan, &plan->sources, WANT_CONTENT);
    }
    finish_scan(&scan);
}
