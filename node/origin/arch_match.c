#include "node/origin/arch_match.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/buildlog/writer.h"
#include "node/origin/cache_store.h"
#include "node/origin/compiler_probe.h"
#include "toolchain/cross/architecture.h"
#include "toolchain/cross/eligible.h"
#include "toolchain/policy/access_rules.h"

#define MOST_COMPILERS (DISPATCH_KINDS - ARCHITECTURE_COUNT)
/* About how many times longer a compile takes under qemu. */
#define EMULATION_COST 10
/* A lender may have installed something since it refused, or the probe's headers have changed. */
#define REFUSAL_MS (10 * 60 * 1000)

/* How one lender stands with one compiler. */
struct standing {
    enum means means; /* the best that it has not refused */
    struct hash proof;
    char refusals[LIMIT_REASON];
};

/* A compiler, for one language and set of variables. */
struct tried {
    struct hash key;
    struct trial *trial;
    uint64_t serial;        /* of the trial */
    uint64_t doubted_at;    /* when it failed or was first refused; else 0 */
    struct table standings; /* by node id */
};

struct abroad {
    struct tried compilers[MOST_COMPILERS];
    size_t count;
    uint64_t serials;
    uint64_t kinds; /* a bit for each that a job has had */
};

struct abroad *abroad_new(void)
{
    return mem_new(sizeof(struct abroad));
}

static void clear(struct tried *compiler)
{
    trial_free(compiler->trial);
    table_free(&compiler->standings, free);
    *compiler = (struct tried){.key = compiler->key};
}

void abroad_free(struct abroad *abroad)
{
    for (size_t i = 0; i < abroad->count; i++)
        clear(&abroad->compilers[i]);
    free(abroad);
}

static struct tried *compiler_of(const struct origin *origin, unsigned kind)
{
    return kind < ARCHITECTURE_COUNT ? NULL : &origin->abroad->compilers[kind - ARCHITECTURE_COUNT];
}

static unsigned architecture_of_kind(const struct origin *origin, unsigned kind)
{
    const struct tried *compiler = compiler_of(origin, kind);
    return compiler ? compiler->trial->mapping.architecture : kind;
}

static bool is_native(const struct loan *loan, unsigned architecture)
{
    return architecture == ARCHITECTURE_UNKNOWN
               ? !strcmp(loan->member.vitals.arch, loan->origin->arch)
               : architecture == loan->architecture;
}

static struct span id_of(const struct loan *loan)
{
    return span_of(&loan->member.id, sizeof loan->member.id);
}

static struct standing *standing_of(struct tried *compiler, const struct loan *loan)
{
    struct standing *standing = table_get(&compiler->standings, id_of(loan));
    if (!standing)
        table_put(&compiler->standings, id_of(loan), standing = mem_new(sizeof *standing));
    return standing;
}

void abroad_forget(const struct loan *loan)
{
    struct abroad *abroad = loan->origin->abroad;
    for (size_t i = 0; i < abroad->count; i++) {
        free(table_get(&abroad->compilers[i].standings, id_of(loan)));
        table_remove(&abroad->compilers[i].standings, id_of(loan));
    }
}

static const struct loan *find_foreign_lender(const struct origin *origin, unsigned architecture)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct lender *lender = origin->dispatch.lenders.items[i];
        if (lender->slots && !is_native(lender->owner, architecture))
            return lender->owner;
    }
    return NULL;
}

static int check_mappable(const struct request *request, struct err *err)
{
    if (request->has_own_mounts)
        return err_set(err, "a compile with other mounts than the node's is not mapped");
    return plain_check(&request->task, &request->plan, err);
}

static struct hash key_of(const char *program, const char *name, const struct mapping *mapping)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text(program));
    hasher_add_field(&hasher, span_of_text(name));
    hasher_add(&hasher, span_of(&mapping->architecture, sizeof mapping->architecture));
    hasher_add(&hasher, span_of(&mapping->is_cxx, sizeof mapping->is_cxx));
    for (size_t i = 0; i < mapping->probe_env.count; i++)
        hasher_add_field(&hasher, span_of_text(mapping->probe_env.items[i]));
    return hasher_finish(&hasher);
}

static void on_trial_ended(void *context)
{
    struct origin *origin = context;
    origin->dispatch.round++;
    origin_advance(origin);
}

static bool needs_trial(struct tried *compiler, uint64_t now)
{
    if (!compiler->trial || compiler->trial->process)
        return !compiler->trial;
    if (compiler->trial->state == TRIAL_FAILED && !compiler->doubted_at)
        compiler->doubted_at = now;
    return (compiler->doubted_at && now - compiler->doubted_at > REFUSAL_MS) ||
           !trial_holds(compiler->trial);
}

static unsigned kind_of_compile(struct request *request, const char *program, unsigned architecture)
{
    struct origin *origin = request->origin;
    struct abroad *abroad = origin->abroad;
    const char *name = request->task.argv.items[0];
    struct mapping mapping = {.family = request->plan.family,
                              .is_cxx = request->plan.is_cxx,
                              .architecture = architecture};
    plain_probe_env(&request->task.env, &mapping.probe_env);
    struct hash key = key_of(program, name, &mapping);
    size_t at = 0;
    while (at < abroad->count && !hash_equal(&abroad->compilers[at].key, &key))
        at++;
    if (at == abroad->count && at < MOST_COMPILERS)
        abroad->compilers[abroad->count++].key = key;
    struct tried *compiler = at < MOST_COMPILERS ? &abroad->compilers[at] : NULL;
    if (compiler && needs_trial(compiler, uv_now(origin->loop))) {
        clear(compiler);
        compiler->serial = ++abroad->serials;
        compiler->trial =
            trial_start(origin->loop, program, name, &mapping, on_trial_ended, origin);
    } else {
        mapping_free(&mapping);
    }
    return compiler ? ARCHITECTURE_COUNT + (unsigned)at : architecture;
}

void abroad_classify(struct request *request)
{
    char *program = path_join(request->task.cwd, request->task.program);
    /* A general command may start any of the system's programs. */
    unsigned kind = architecture_of(request->task.is_general ? "/bin/sh" : program);
    if (kind != ARCHITECTURE_UNKNOWN && find_foreign_lender(request->origin, kind) &&
        !check_mappable(request, NULL))
        kind = kind_of_compile(request, program, kind);
    free(program);
    request->job->kind = kind;
    request->origin->abroad->kinds |= (uint64_t)1 << kind;
}

static enum means means_for(const struct loan *loan, unsigned kind)
{
    struct tried *compiler = compiler_of(loan->origin, kind);
    return compiler && compiler->trial->state == TRIAL_PASSED ? standing_of(compiler, loan)->means
                                                              : MEANS_COUNT;
}

/* Only if the quick cores would not get to the end of the queue sooner. */
static bool is_worth_emulating(const struct origin *origin, unsigned kind)
{
    size_t cores = origin->options.slots;
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct lender *lender = origin->dispatch.lenders.items[i];
        if (is_native(lender->owner, architecture_of_kind(origin, kind)) ||
            means_for(lender->owner, kind) == MEANS_CROSS)
            cores += lender->slots;
    }
    return origin->dispatch.queue.count >= EMULATION_COST * cores;
}

static void review_kind(struct origin *origin, unsigned kind)
{
    bool may_emulate = kind >= ARCHITECTURE_COUNT && is_worth_emulating(origin, kind);
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        struct lender *lender = origin->dispatch.lenders.items[i];
        if (is_native(lender->owner, architecture_of_kind(origin, kind)))
            continue;
        enum means means = means_for(lender->owner, kind);
        if (means != MEANS_CROSS && !(means == MEANS_EMULATOR && may_emulate))
            lender->barred_kinds |= (uint64_t)1 << kind;
    }
}

void abroad_review(struct origin *origin)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++)
        origin->dispatch.lenders.items[i]->barred_kinds = 0;
    for (unsigned kind = 0; kind < DISPATCH_KINDS; kind++)
        if (origin->abroad->kinds >> kind & 1)
            review_kind(origin, kind);
}

struct reason abroad_explain(const struct request *request)
{
    struct tried *compiler = compiler_of(request->origin, request->job->kind);
    unsigned architecture = architecture_of_kind(request->origin, request->job->kind);
    const struct loan *loan = find_foreign_lender(request->origin, architecture);
    struct err why = {.text = "its compiler has yet to be probed"};
    if (!compiler)
        check_mappable(request, &why);
    else if (compiler->trial->state == TRIAL_FAILED)
        why = compiler->trial->failure;
    else if (compiler->trial->state == TRIAL_PASSED && loan)
        err_set(&why, "on %s, %s%s", loan->member.vitals.name,
                standing_of(compiler, loan)->refusals,
                means_for(loan, request->job->kind) == MEANS_EMULATOR
                    ? "; emulation would be slower than waiting"
                    : "");
    return reason_format(REASON_ARCHITECTURE, "no peer is %s: %s", architecture_name(architecture),
                         why.text);
}

/* A lease's note says under which trial, and by what means, it was granted. */
static uint64_t note_for(const struct tried *compiler, enum means means)
{
    return compiler->serial * MEANS_COUNT + means;
}

void abroad_brief(const struct loan *loan, struct lease *lease, struct wire_out *message)
{
    struct request *request = lease->job->owner;
    struct tried *compiler = compiler_of(loan->origin, lease->job->kind);
    if (!compiler || is_native(loan, compiler->trial->mapping.architecture))
        return;
    const struct standing *standing = standing_of(compiler, loan);
    struct mapping mapping = compiler->trial->mapping;
    struct buf bytes = {0};
    mapping.means = standing->means;
    mapping.proof = standing->proof;
    mapping_write(&mapping, &bytes);
    wire_put_bytes(message, "mapping", buf_span(&bytes));
    buf_free(&bytes);
    scope_grant(request->plan.scope, mapping.probe_dir, REACH_SOURCES, false);
    lease->note = note_for(compiler, mapping.means);
}

static void note_refusal(struct standing *standing, const wire_value *result)
{
    char reason[sizeof(struct err)];
    size_t length = strlen(standing->refusals);
    wire_text(result, "reason", reason, sizeof reason);
    text_format(standing->refusals + length, sizeof standing->refusals - length, "%s%s",
                length ? "; " : "", reason);
    text_make_printable(standing->refusals);
    standing->means++;
}

bool abroad_hear(const struct loan *loan, struct lease *lease, const wire_value *result)
{
    struct origin *origin = loan->origin;
    if (!lease->note)
        return false;
    struct tried *compiler = compiler_of(origin, lease->job->kind);
    struct standing *standing = standing_of(compiler, loan);
    bool is_current = lease->note == note_for(compiler, standing->means);
    if (!wire_bool(result, "unmapped")) {
        if (is_current)
            wire_exact(result, "proof", &standing->proof, sizeof standing->proof);
        return false;
    }
    if (is_current) {
        note_refusal(standing, result);
        log_info("%s cannot stand in for %s: %s", loan->member.vitals.name,
                 compiler->trial->program, standing->refusals);
        compiler->doubted_at = compiler->doubted_at ? compiler->doubted_at : uv_now(origin->loop);
    }
    logbook_lease_ended(lease, FATE_HANDED_BACK);
    dispatch_end_lease(&origin->dispatch, uv_now(origin->loop), lease, LEASE_RETURNED);
    return true;
}

uint32_t abroad_cpu_ms(const struct lease *lease, const wire_value *message)
{
    bool is_emulated = lease->note % MEANS_COUNT == MEANS_EMULATOR;
    return wire_u32(message, "cpu_ms") / (is_emulated ? EMULATION_COST : 1);
}

int abroad_audit(const struct request *request, struct provenance provenance,
                 const struct seen *seen, struct err *err)
{
    if (!provenance.note)
        return 0;
    const struct tried *compiler = compiler_of(request->origin, provenance.kind);
    /* The lender did not read the compiler, so no observation covers it. */
    if (provenance.note / MEANS_COUNT != compiler->serial || !trial_holds(compiler->trial))
        return err_set(err, "the compiler changed while a peer stood in for it");
    /* It may have been started ahead, before its wrapper was known. */
    if (check_mappable(request, err))
        return -1;
    /* Another build of the compiler passes over one in silence, and reads the header. */
    for (size_t i = 0; i < seen->ids.count; i++) {
        const struct item *item = catalog_by_id(request->origin->catalog, seen->ids.items[i]);
        if (item && item->kind != FACT_ABSENT &&
            (text_ends_with(item->path, ".gch") || text_ends_with(item->path, ".pch")))
            return err_set(err, "the precompiled header %s is not mapped", item->path);
    }
    return 0;
}

void abroad_keep(const struct lease *lease, const wire_value *result, const struct seen *seen,
                 struct span outcome, const struct public_key *signer)
{
    struct request *request = lease->job->owner;
    struct wire_doc doc;
    struct trace trace = {0};
    if (!lease->note || request->recall.terms.mode == CACHE_OFF ||
        wire_parse(&doc, wire_bytes(result, "trace"), NULL))
        return;
    if (!trace_read(&trace, &doc.root, NULL)) {
        trial_add_to_trace(compiler_of(request->origin, lease->job->kind)->trial, &trace);
        keep_mapped(request, &trace, seen, outcome, signer);
    }
    trace_free(&trace);
    wire_doc_free(&doc);
}
