#include "toolchain/inputs/prefetch.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/inputs/include_scan.h"
#include "toolchain/inputs/prefetch_toolchain.h"
#include "toolchain/policy/language.h"

#define MOST_PROFILES 64
#define MOST_QUESTIONS 1024
#define MOST_SYSTEM_DIRS 24
/* A bigger one is left until it is asked for, when the lender hashes its own copy meanwhile. */
#define LARGEST_GUESS (4 * MIB)
#define MOST_FILES_AT_ONCE 600      /* conditional includes can lead through all of Boost */
#define MOST_GUESSES_AT_ONCE 200000 /* each include is tried in each directory */

struct prefetch_lookup {
    char *path;
    bool follow;
    enum fact_want want;
};

struct prefetch_profile {
    char *program;
    bool is_cxx, links;
    VEC(struct prefetch_lookup) questions;
    struct strings system_dirs; /* the compiler's built-in include path */
    uint16_t stamp;             /* changes with system_dirs, so that files are rescanned */
};

struct prefetch_history {
    struct prefetch_profile known[MOST_PROFILES];
    size_t count;
    uint16_t stamps;
};

struct prefetch_history *prefetch_history_new(void)
{
    return mem_new(sizeof(struct prefetch_history));
}

void prefetch_history_free(struct prefetch_history *history)
{
    for (size_t i = 0; i < history->count; i++) {
        struct prefetch_profile *profile = &history->known[i];
        for (size_t j = 0; j < profile->questions.count; j++)
            free(profile->questions.items[j].path);
        free(profile->questions.items);
        strings_free(&profile->system_dirs);
        free(profile->program);
    }
    free(history);
}

void prefetch_state_free(struct prefetch_state *state)
{
    free(state->replayed.items);
}

static struct prefetch_profile *profile_of(const struct prefetch_ctx *ctx)
{
    struct prefetch_history *history = ctx->history;
    bool links = ctx->plan->product == PRODUCT_LINK || ctx->plan->product == PRODUCT_PARTITION;
    for (size_t i = 0; i < history->count; i++)
        if (history->known[i].is_cxx == ctx->plan->is_cxx && history->known[i].links == links &&
            !strcmp(history->known[i].program, ctx->task->program))
            return &history->known[i];
    if (history->count == MOST_PROFILES)
        return &history->known[MOST_PROFILES - 1];
    history->known[history->count] =
        (struct prefetch_profile){.program = mem_copy_text(ctx->task->program),
                                  .is_cxx = ctx->plan->is_cxx,
                                  .links = links,
                                  .stamp = ++history->stamps};
    return &history->known[history->count++];
}

static size_t *replayed_of(const struct prefetch_ctx *ctx, const struct prefetch_profile *profile)
{
    size_t index = (size_t)(profile - ctx->history->known);
    while (ctx->state->replayed.count <= index)
        VEC_PUSH(ctx->state->replayed, 0);
    return &ctx->state->replayed.items[index];
}

static void learn_question(struct prefetch_profile *profile, const char *path, bool follow,
                           enum fact_want want)
{
    for (size_t i = 0; i < profile->questions.count; i++) {
        const struct prefetch_lookup *known = &profile->questions.items[i];
        if (known->follow == follow && known->want == want && !strcmp(known->path, path))
            return;
    }
    if (profile->questions.count < MOST_QUESTIONS)
        VEC_PUSH(profile->questions, ((struct prefetch_lookup){mem_copy_text(path), follow, want}));
}

static bool is_named(const struct cached_path *item, const char *name)
{
    return item && !strcmp(path_name(item->path), name);
}

/* Such as include, include/x86_64-linux-gnu, c++/12 and c++/12/backward. */
static bool looks_like_include_root(const struct cached_path *dir)
{
    const struct cached_path *parent = dir->parent;
    bool is_target = strstr(path_name(dir->path), "-linux") || is_named(dir, "backward");
    return is_named(dir, "include") || is_named(parent, "c++") ||
           (is_target && (is_named(parent, "include") || is_named(parent->parent, "c++")));
}

/* A compiler looks at each of its include directories as it starts. */
static void learn_system_dirs(struct prefetch_history *history, struct prefetch_profile *profile,
                              const struct cached_path *item)
{
    for (; item->parent; item = item->parent) {
        if (item->kind != FACT_DIR || !looks_like_include_root(item) ||
            profile->system_dirs.count == MOST_SYSTEM_DIRS ||
            strings_contain(&profile->system_dirs, item->path))
            continue;
        strings_add(&profile->system_dirs, item->path);
        profile->stamp = ++history->stamps;
    }
}

static void guess_questions(struct prefetch_profile *profile, const char *program,
                            const struct plan *plan)
{
    struct strings paths = {0};
    prefetch_toolchain_guess(program, plan, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        bool is_read = !stat(paths.items[i], &status) && (size_t)status.st_size <= LARGEST_GUESS &&
                       (plan->link.uses_lto || !text_ends_with(paths.items[i], "lto-wrapper"));
        learn_question(profile, paths.items[i], true, is_read ? WANT_CONTENT : WANT_STATUS);
    }
    strings_free(&paths);
}

/* What one lender had to ask, the others are told. */
static void replay(const struct prefetch_ctx *ctx, struct prefetch_profile *profile)
{
    const struct access_policy *policy = ctx->plan->policy;
    for (size_t *at = replayed_of(ctx, profile); *at < profile->questions.count; ++*at) {
        const struct prefetch_lookup *question = &profile->questions.items[*at];
        const struct cached_path *item =
            fact_sync_path(ctx->sync, policy, question->path, question->follow, question->want);
        if (item && strstr(item->path, "/include") && access_is_toolchain(policy, item->path))
            learn_system_dirs(ctx->history, profile, item);
    }
}

struct prefetch_scan {
    const struct prefetch_ctx *ctx;
    const struct prefetch_profile *profile;
    VEC(struct cached_path *) files, dirs;
    size_t guesses;
};

static void add_file(struct prefetch_scan *scan, struct cached_path *item)
{
    if (item && item->kind == FACT_FILE && scan->files.count < MOST_FILES_AT_ONCE &&
        fact_sync_first_visit(scan->ctx->sync, item, scan->profile->stamp))
        VEC_PUSH(scan->files, item);
}

static void add_dirs(struct prefetch_scan *scan, const struct strings *paths)
{
    const struct prefetch_ctx *ctx = scan->ctx;
    for (size_t i = 0; i < paths->count; i++) {
        struct cached_path *dir =
            fact_sync_guess(ctx->sync, ctx->plan->policy, NULL, paths->items[i]);
        if (dir && dir->kind == FACT_DIR)
            VEC_PUSH(scan->dirs, dir);
    }
}

static void read_includes(struct cached_path *file)
{
    if (file->is_scanned || file->is_program || (size_t)file->status.st_size > MIB ||
        language_is_for_linker(file->path))
        return;
    struct buf source = {0};
    if (file_cache_read(file, MIB, &source))
        include_scan(buf_span(&source), &file->includes);
    file->is_scanned = true;
    buf_free(&source);
}

/* Every match is taken, not only the first, for the sake of #include_next. */
static void follow_include(struct prefetch_scan *scan, struct cached_path *beside,
                           const char *include)
{
    struct fact_sync *sync = scan->ctx->sync;
    const struct access_policy *policy = scan->ctx->plan->policy;
    struct cached_path *near =
        include[0] == '"' ? fact_sync_guess(sync, policy, beside, include + 1) : NULL;
    add_file(scan, near);
    for (size_t i = 0; !near && i < scan->dirs.count && scan->guesses++ < MOST_GUESSES_AT_ONCE; i++)
        add_file(scan, fact_sync_guess(sync, policy, scan->dirs.items[i], include + 1));
}

static void finish_scan(struct prefetch_scan *scan)
{
    if (scan->files.count) {
        add_dirs(scan, &scan->ctx->plan->include_dirs);
        add_dirs(scan, &scan->profile->system_dirs);
    }
    for (size_t i = 0; i < scan->files.count; i++) {
        struct cached_path *file = scan->files.items[i];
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

static void add_named(struct prefetch_scan *scan, const struct strings *paths, enum fact_want want)
{
    for (size_t i = 0; i < paths->count; i++)
        add_file(scan, fact_sync_path(scan->ctx->sync, scan->ctx->plan->policy, paths->items[i],
                                      true, want));
}

void prefetch_prepare(const struct prefetch_ctx *ctx)
{
    const struct plan *plan = ctx->plan;
    struct prefetch_profile *profile = profile_of(ctx);
    struct prefetch_scan scan = {.ctx = ctx, .profile = profile};
    char *program = path_join(ctx->task->cwd, ctx->task->program);
    fact_sync_path(ctx->sync, plan->policy, ctx->task->cwd, true, WANT_STATUS);
    fact_sync_path(ctx->sync, plan->policy, program, true, WANT_CONTENT);
    if (!profile->questions.count)
        guess_questions(profile, program, plan);
    free(program);
    replay(ctx, profile);
    for (size_t i = 0; i < plan->outputs.count; i++)
        fact_sync_path(ctx->sync, plan->policy, plan->outputs.items[i], true, WANT_STATUS);
    add_named(&scan, &plan->sources, WANT_CONTENT);
    add_named(&scan, &plan->inputs, WANT_STATUS);
    for (size_t i = 0; i < plan->link.inputs.count; i++)
        fact_sync_path(ctx->sync, plan->policy, plan->link.inputs.items[i], true, WANT_CONTENT);
    finish_scan(&scan);
}

void prefetch_answer(const struct prefetch_ctx *ctx, const char *path, bool follow,
                     enum fact_want want)
{
    const struct plan *plan = ctx->plan;
    struct prefetch_profile *profile = profile_of(ctx);
    struct prefetch_scan scan = {.ctx = ctx, .profile = profile};
    struct cached_path *item = fact_sync_path(ctx->sync, plan->policy, path, follow, want);
    if (!item)
        return;
    /* The next link is likely to want other libraries, and big ones. */
    bool is_library = plan->product == PRODUCT_LINK &&
                      (size_t)item->status.st_size > LARGEST_GUESS &&
                      text_ends_with(item->path, ".a");
    /* Each crate has a directory of its own, and dependencies of its own. */
    bool is_shared = plan->family == COMPILER_RUSTC
                         ? access_is_toolchain(plan->policy, item->path) &&
                               !path_is_within(item->path, ctx->task->cwd)
                         : access_is_toolchain(plan->policy, item->path) ||
                               !path_is_within(item->path, ctx->task->cwd);
    if (!is_library && is_shared)
        learn_question(profile, path, follow, want);
    replay(ctx, profile);
    if (item->kind == FACT_FILE && item->is_hashed && !item->is_program &&
        !language_is_for_linker(item->path)) {
        add_file(&scan, item);
        add_named(&scan, &plan->sources, WANT_CONTENT);
    }
    finish_scan(&scan);
}
