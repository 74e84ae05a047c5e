#include "toolchain/cache/manifest_build.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/path.h"
#include "base/reason.h"
#include "toolchain/cache/arg_search.h"
#include "toolchain/cache/args.h"
#include "toolchain/cache/relocate.h"
#include "toolchain/policy/access_policy.h"

struct finding {
    const char *path;
    unsigned uses;
    bool is_absent;
};

struct draft {
    const struct subject *subject;
    const struct trace *preprocessing;
    const struct outcome *outcome;
    struct words words;
    const char *root;
    unsigned traits, bindings;
    VEC(struct finding) findings;
    struct finding *outputs; /* one for each change */
    struct err *err;
};

static size_t find_change(const struct outcome *outcome, const char *real)
{
    size_t at = 0;
    while (at < outcome->changes.count && strcmp(outcome->changes.items[at].path, real) != 0)
        at++;
    return at;
}

static bool stamp_holds(const struct probe *probe, const struct sight *sight)
{
    const struct stamp *stamp = &probe->stamp;
    if (!probe->has_stamp || stamp->error || sight->error)
        return !probe->has_stamp || stamp->error == sight->error;
    const struct stat *now = sight->status;
    bool has_content = sight->kind == FACT_FILE || probe->uses & PROBE_LIST;
    return now && now->st_dev == stamp->device && now->st_ino == stamp->inode &&
           (!has_content || clock_nanoseconds(now->st_ctim) == stamp->ctime_ns);
}

static int look(const struct draft *draft, const char *path, unsigned uses, struct sight *sight)
{
    const struct subject *subject = draft->subject;
    unsigned followed = uses & ~(unsigned)PROBE_LINK;
    if (!subject->look(subject->looker, path, followed ? followed : PROBE_LINK, sight))
        return err_set(draft->err, "%s cannot be checked", path);
    return 0;
}

static int take_written(struct draft *draft, const struct probe *probe)
{
    struct sight sight;
    if (probe->uses & PROBE_READ)
        return err_set(draft->err, "it reads %s before it writes it", probe->path);
    char *place = manifest_place_of(draft->subject, probe->path);
    size_t at = find_change(draft->outcome, place ? place : "");
    free(place);
    if (at < draft->outcome->changes.count) {
        draft->outputs[at] = (struct finding){probe->path, PROBE_WRITE, false};
        return 0;
    }
    if (probe->uses & PROBE_SCRATCH)
        return 0;
    /* It was only to be removed, which a cached result can stand in for while it is not there. */
    if (look(draft, probe->path, PROBE_LINK, &sight))
        return -1;
    if (sight.error != ENOENT)
        return err_set(draft->err, "it writes to %s in an unusual way", probe->path);
    VEC_PUSH(draft->findings, ((struct finding){probe->path, PROBE_LINK, true}));
    return 0;
}

/* The asker runs the preprocessor too, so what that found missing needs no check. */
static int judge_for_loose_key(const struct draft *draft, const struct probe *probe,
                               const struct sight *sight, bool *is_needed)
{
    const struct probe *early = trace_find(draft->preprocessing, probe->path);
    if (early && (early->uses == PROBE_LINK) == (probe->uses == PROBE_LINK) &&
        !stamp_holds(early, sight))
        return err_set(draft->err, "%s changed while it ran", probe->path);
    *is_needed = !early || (!sight->error && sight->kind != FACT_DIR);
    if (!early && !sight->error && sight->kind == FACT_FILE && probe->uses & PROBE_READ &&
        !(sight->essence.traits & TRAIT_PROGRAM) && !scope_is_system_path(sight->real))
        return err_set(draft->err, "the preprocessor does not read %s", probe->path);
    return 0;
}

static int take_input(struct draft *draft, const struct probe *probe)
{
    struct sight sight;
    bool is_needed = true;
    if (look(draft, probe->path, probe->uses, &sight))
        return -1;
    if (!sight.error && find_change(draft->outcome, sight.real) < draft->outcome->changes.count)
        return probe->uses & PROBE_READ
                   ? err_set(draft->err, "it reads its own output %s", probe->path)
                   : 0;
    if (!stamp_holds(probe, &sight))
        return err_set(draft->err, "%s changed while it ran", probe->path);
    if (draft->preprocessing && judge_for_loose_key(draft, probe, &sight, &is_needed))
        return -1;
    if (!sight.error && sight.kind == FACT_FILE && probe->uses & PROBE_READ)
        draft->traits |= sight.essence.traits;
    /* A prefix map goes by text, and would take /home/a/work2 for part of /home/a/work. */
    if (is_needed && text_starts_with(probe->path, draft->root) &&
        !path_is_within(probe->path, draft->root))
        draft->bindings |= BOUND_TO_DIR;
    if (is_needed)
        VEC_PUSH(draft->findings, ((struct finding){probe->path, probe->uses, sight.error != 0}));
    return 0;
}

/* Whether the block names the project's directory in a way that can be rewritten for another. If it
 * names it in any other way, the result is bound to it. */
static bool names_root_movably(struct draft *draft, struct span block, bool is_file)
{
    const struct subject *subject = draft->subject;
    struct buf text = {0}, again = {0};
    if (!block.size || !subject->recipe.is_portable || draft->bindings & BOUND_TO_DIR)
        return false;
    bool is_read = !decompress_block(block, LIMIT_RESULT, &text, NULL);
    bool names_root = !is_read || span_holds(buf_span(&text), draft->root);
    bool is_movable =
        is_read && names_root && subject->recipe.maps_root &&
        (is_file ? relocate_dependencies(buf_span(&text), subject->terms->family, draft->root,
                                         draft->root, &again)
                 : relocate_messages(buf_span(&text), draft->root, draft->root, &again)) &&
        span_equal(buf_span(&text), buf_span(&again));
    const char *alias = strings_value(&subject->task->env, "PWD");
    bool names_alias = alias && path_is_clean(alias) && !path_is_within(alias, draft->root) &&
                       !path_is_within(draft->root, alias) && span_holds(buf_span(&text), alias);
    /* For a .loc the assembler records its directory unasked, and many builds of it compress that.
     */
    bool may_hide_root = is_file && !words_have(&draft->words, WORD_DEBUG, NULL) &&
                         span_holds(buf_span(&text), "debug_line");
    if ((names_root && !is_movable) || names_alias || may_hide_root)
        draft->bindings |= BOUND_TO_DIR;
    buf_free(&text);
    buf_free(&again);
    return is_movable;
}

static int judge_outputs(struct draft *draft)
{
    const struct outcome *outcome = draft->outcome;
    for (size_t i = 0; i < outcome->changes.count; i++) {
        const struct change *change = &outcome->changes.items[i];
        if (!change_is_plain(change) || change->mode != 0666 || !draft->outputs[i].path)
            return err_set(draft->err, "%s is not written as a plain new file", change->path);
        if (names_root_movably(draft, change->content, true))
            draft->outputs[i].uses |= LINE_NAMES_ROOT;
    }
    if (outcome->out.size || outcome->errors.size)
        draft->bindings |= BOUND_TO_DISPLAY;
    if (names_root_movably(draft, outcome->out, false))
        draft->bindings |= MESSAGES_NAME_ROOT;
    if (names_root_movably(draft, outcome->errors, false))
        draft->bindings |= MESSAGES_NAME_ROOT;
    return 0;
}

/* From another directory, a compiler would still come to this one by its own include path, or by
 * one that the command gives. */
static bool root_is_reached_from_above(const struct draft *draft)
{
    const struct task *task = draft->subject->task;
    bool is_clear_of_toolchain =
        path_is_within(draft->root, "/usr/src") ||
        (path_is_within(draft->root, "/opt") && path_is_within(task->program, "/usr"));
    return (scope_is_system_path(draft->root) && !is_clear_of_toolchain) ||
           mention_leads_to(task, draft->root);
}

/* A key is made without the disk, so it takes a module map to be one that names no module: empty
 * for clang, and "$root ." for gcc. Any other binds the result to its directory. */
static bool has_modules(const struct draft *draft)
{
    const struct subject *subject = draft->subject;
    const struct words *words = &draft->words;
    struct sight sight;
    bool has_map = false, is_bare = true;
    for (size_t i = 0; i < words->list.count; i++) {
        const struct word *word = &words->list.items[i];
        if (!word_names_module_map(word))
            continue;
        size_t most = word->name[0] == '@' ? 0 : strlen("$root .\n");
        has_map = true;
        is_bare &= subject->look(subject->looker, word->value, PROBE_READ, &sight) &&
                   !sight.error && sight.size <= most;
    }
    return words_have(words, WORD_MODULES, NULL) && !(has_map && is_bare);
}

static void judge_traits(struct draft *draft, const struct trace *trace)
{
    if (draft->traits & TRAIT_COMPARES_TIMES || trace_may_show_file_time(trace))
        draft->bindings |= BOUND_TO_TIMES;
    if (draft->traits & TRAIT_NAMES_ROOT || trace->left_its_dir ||
        root_is_reached_from_above(draft) || has_modules(draft))
        draft->bindings |= BOUND_TO_DIR;
}

/* These tell of the user, not of the compile: their own directories along PATH, which a search line
 * stands in for, the directories above the project, and a PWD that is out of date. */
static bool is_personal(const struct draft *draft, const struct finding *finding, bool is_searched)
{
    const struct task *task = draft->subject->task;
    const char *path = finding->path, *alias = strings_value(&task->env, "PWD");
    if (path[0] != '/' || path_is_within(path, draft->root))
        return false;
    if (!is_searched && path_is_clean(path) && path_is_within(draft->root, path))
        return !(finding->uses & (PROBE_READ | PROBE_LIST));
    bool is_own = is_searched ? finding->is_absent
                              : alias && !strcmp(path, alias) && !finding->is_absent &&
                                    !(finding->uses & (PROBE_READ | PROBE_LIST));
    return is_own && !scope_is_system_path(path) && !mention_leads_to(task, path);
}

static void add_line(const struct draft *draft, const struct finding *finding, bool is_portable,
                     struct manifest *manifest)
{
    bool is_anchored = is_portable && path_is_within(finding->path, draft->root);
    manifest_add(manifest, (struct line){is_anchored ? ANCHOR_ROOT : ANCHOR_NONE, finding->uses,
                                         finding->path + (is_anchored ? strlen(draft->root) : 0)});
}

static int compare_findings(const void *left, const void *right)
{
    return strcmp(((const struct finding *)left)->path, ((const struct finding *)right)->path);
}

static void write_lines(struct draft *draft, struct manifest *manifest)
{
    bool is_portable = draft->subject->recipe.is_portable && !(draft->bindings & BOUND_TO_DIR);
    struct strings searched = {0};
    manifest->bindings = draft->bindings;
    if (draft->findings.count)
        qsort(draft->findings.items, draft->findings.count, sizeof(struct finding),
              compare_findings);
    for (size_t i = 0; i < draft->findings.count; i++) {
        const struct finding *finding = &draft->findings.items[i];
        bool is_searched = mention_is_along_path(draft->subject->task, finding->path);
        if (is_searched && !strings_contain(&searched, path_name(finding->path)))
            strings_add(&searched, path_name(finding->path));
        if (!is_portable || !is_personal(draft, finding, is_searched))
            add_line(draft, finding, is_portable, manifest);
    }
    for (size_t i = 0; i < searched.count; i++)
        manifest_add(manifest, (struct line){ANCHOR_SEARCH, PROBE_STATUS, searched.items[i]});
    for (size_t i = 0; i < draft->outcome->changes.count; i++)
        add_line(draft, &draft->outputs[i], is_portable, manifest);
    strings_free(&searched);
}

static bool messages_suit_loose_key(struct span block)
{
    struct buf text = {0};
    bool suits = !block.size || (!decompress_block(block, LIMIT_RESULT, &text, NULL) &&
                                 recipe_loose_covers(buf_span(&text)));
    buf_free(&text);
    return suits;
}

int draw_up_manifest(const struct subject *subject, const struct trace *trace,
                     const struct trace *preprocessing, const struct outcome *outcome,
                     struct manifest *manifest, struct err *err)
{
    if (trace->flaw[0] || (preprocessing && preprocessing->flaw[0]))
        return err_set(err, "%s", trace->flaw[0] ? trace->flaw : preprocessing->flaw);
    if (outcome->exit_status)
        return err_set(err, "it failed");
    if ((trace->read_time_zone && !subject->terms->clock_is_fixed) ||
        mention_asks_for_clock(subject->task))
        return err_set(err, "%s", reason_of(REASON_CLOCK).text);
    if (preprocessing && !messages_suit_loose_key(outcome->errors))
        return err_set(err, "its messages may depend on macros that it does not use");
    struct draft draft = {.subject = subject,
                          .preprocessing = preprocessing,
                          .outcome = outcome,
                          .root = subject->terms->root,
                          .outputs = mem_new(outcome->changes.count * sizeof(struct finding)),
                          .err = err};
    int status = 0;
    words_read(&draft.words, &subject->task->argv);
    if (preprocessing && has_modules(&draft))
        status = err_set(err, "its module map may hold what the preprocessor passes by");
    /* The project's files first: they may be edited while the compiler is still being hashed. */
    for (int system = 0; system < 2; system++)
        for (size_t i = 0; !status && i < trace->probes.count; i++) {
            const struct probe *probe = trace->probes.items[i];
            if (scope_is_system_path(probe->path) == system)
                status = probe->uses & PROBE_WRITE ? take_written(&draft, probe)
                                                   : take_input(&draft, probe);
        }
    judge_traits(&draft, trace);
    if (!status && !(status = judge_outputs(&draft)))
        write_lines(&draft, manifest);
    words_free(&draft.words);
    free(draft.findings.items);
    free(draft.outputs);
    return status;
}
