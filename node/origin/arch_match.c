#include "node/origin/arch_match.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/origin/compiler_probe.h"
#include "toolchain/cross/architecture.h"
#include "toolchain/cross/eligible.h"
#include "toolchain/policy/access_rules.h"

#define MOST_COMPILERS (DISPATCH_KINDS - ARCHITECTURE_COUNT)
/* About how many times longer a compile takes under qemu. */
#define EMULATION_COST 10
/* A lender may have installed something since it refused, or the probe's headers have changed. */
#define REFUSAL_MS (10 * 60 * 1000)

/* What one lender can use in place of one compiler. */
struct cross_support {
    enum cross_method method; /* the best that it has not refused */
    struct hash proof;
    char refusals[LIMIT_REASON];
};

/* A compiler, for one language and set of variables. */
struct probed_compiler {
    struct hash key;
    struct compiler_probe *probe;
    uint64_t serial;                  /* of the probe */
    uint64_t failed_at;               /* when it failed or was first refused; else 0 */
    struct hashmap support_by_lender; /* by node id */
};

struct arch_match {
    struct probed_compiler compilers[MOST_COMPILERS];
    size_t count;
    uint64_t serials;
    uint64_t kinds; /* a bit for each that a job has had */
};

struct arch_match *arch_match_new(void)
{
    return mem_new(sizeof(struct arch_match));
}

static void clear(struct probed_compiler *compiler)
{
    compiler_probe_free(compiler->probe);
    hashmap_free(&compiler->support_by_lender, free);
    *compiler = (struct probed_compiler){.key = compiler->key};
}

void arch_match_free(struct arch_match *arch_match)
{
    for (size_t i = 0; i < arch_match->count; i++)
        clear(&arch_match->compilers[i]);
    free(arch_match);
}

static struct probed_compiler *compiler_of(const struct origin *origin, unsigned kind)
{
    return kind < ARCHITECTURE_COUNT ? NULL
                                     : &origin->arch_match->compilers[kind - ARCHITECTURE_COUNT];
}

static unsigned architecture_of_kind(const struct origin *origin, unsigned kind)
{
    const struct probed_compiler *compiler = compiler_of(origin, kind);
    return compiler ? compiler->probe->spec.architecture : kind;
}

static bool is_native(const struct lender_conn *conn, unsigned architecture)
{
    return architecture == ARCHITECTURE_UNKNOWN
               ? !strcmp(conn->member.status.arch, conn->origin->arch)
               : architecture == conn->architecture;
}

static struct span id_of(const struct lender_conn *conn)
{
    return span_of(&conn->member.id, sizeof conn->member.id);
}

static struct cross_support *support_of(struct probed_compiler *compiler,
                                        const struct lender_conn *conn)
{
    struct cross_support *support = hashmap_get(&compiler->support_by_lender, id_of(conn));
    if (!support)
        hashmap_put(&compiler->support_by_lender, id_of(conn), support = mem_new(sizeof *support));
    return support;
}

void arch_match_forget(const struct lender_conn *conn)
{
    struct arch_match *arch_match = conn->origin->arch_match;
    for (size_t i = 0; i < arch_match->count; i++) {
        free(hashmap_get(&arch_match->compilers[i].support_by_lender, id_of(conn)));
        hashmap_remove(&arch_match->compilers[i].support_by_lender, id_of(conn));
    }
}

static const struct lender_conn *find_foreign_lender(const struct origin *origin,
                                                     unsigned architecture)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct dispatch_lender *lender = origin->dispatch.lenders.items[i];
        if (lender->slots && !is_native(lender->owner, architecture))
            return lender->owner;
    }
    return NULL;
}

static int check_eligible(const struct request *request, struct err *err)
{
    if (request->has_own_mounts)
        return err_set(err, "a compile with other mounts than the node's needs this architecture");
    return cross_check_eligible(&request->task, &request->plan, err);
}

static struct hash key_of(const char *program, const char *name, const struct cross_spec *spec)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text(program));
    hasher_add_field(&hasher, span_of_text(name));
    hasher_add(&hasher, span_of(&spec->architecture, sizeof spec->architecture));
    hasher_add(&hasher, span_of(&spec->is_cxx, sizeof spec->is_cxx));
    for (size_t i = 0; i < spec->test_env.count; i++)
        hasher_add_field(&hasher, span_of_text(spec->test_env.items[i]));
    return hasher_finish(&hasher);
}

static void on_probe_ended(void *context)
{
    struct origin *origin = context;
    origin->dispatch.round++;
    origin_advance(origin);
}

static bool needs_probe(struct probed_compiler *compiler, uint64_t now)
{
    if (!compiler->probe || compiler->probe->process)
        return !compiler->probe;
    if (compiler->probe->state == COMPILER_PROBE_FAILED && !compiler->failed_at)
        compiler->failed_at = now;
    return (compiler->failed_at && now - compiler->failed_at > REFUSAL_MS) ||
           !compiler_probe_holds(compiler->probe);
}

static unsigned kind_of_compile(struct request *request, const char *program, unsigned architecture)
{
    struct origin *origin = request->origin;
    struct arch_match *arch_match = origin->arch_match;
    const char *name = request->task.argv.items[0];
    struct cross_spec spec = {.family = request->plan.family,
                              .is_cxx = request->plan.is_cxx,
                              .architecture = architecture};
    cross_test_env(&request->task.env, &spec.test_env);
    struct hash key = key_of(program, name, &spec);
    size_t at = 0;
    while (at < arch_match->count && !hash_equal(&arch_match->compilers[at].key, &key))
        at++;
    if (at == arch_match->count && at < MOST_COMPILERS)
        arch_match->compilers[arch_match->count++].key = key;
    struct probed_compiler *compiler = at < MOST_COMPILERS ? &arch_match->compilers[at] : NULL;
    if (compiler && needs_probe(compiler, uv_now(origin->loop))) {
        clear(compiler);
        compiler->serial = ++arch_match->serials;
        compiler->probe =
            compiler_probe_start(origin->loop, program, name, &spec, on_probe_ended, origin);
    } else {
        cross_spec_free(&spec);
    }
    return compiler ? ARCHITECTURE_COUNT + (unsigned)at : architecture;
}

void arch_match_classify(struct request *request)
{
    char *program = path_join(request->task.cwd, request->task.program);
    /* A generic command may start any of the system's programs. */
    unsigned kind = architecture_of(request->task.is_generic ? "/bin/sh" : program);
    if (kind != ARCHITECTURE_UNKNOWN && find_foreign_lender(request->origin, kind) &&
        !check_eligible(request, NULL))
        kind = kind_of_compile(request, program, kind);
    free(program);
    request->job->kind = kind;
    request->origin->arch_match->kinds |= (uint64_t)1 << kind;
}

static enum cross_method method_for(const struct lender_conn *conn, unsigned kind)
{
    struct probed_compiler *compiler = compiler_of(conn->origin, kind);
    return compiler && compiler->probe->state == COMPILER_PROBE_PASSED
               ? support_of(compiler, conn)->method
               : CROSS_METHOD_COUNT;
}

/* Only if the quick cores would not get to the end of the queue sooner. */
static bool is_worth_emulating(const struct origin *origin, unsigned kind)
{
    size_t cores = origin->options.slots;
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct dispatch_lender *lender = origin->dispatch.lenders.items[i];
        if (is_native(lender->owner, architecture_of_kind(origin, kind)) ||
            method_for(lender->owner, kind) == CROSS_COMPILER)
            cores += lender->slots;
    }
    return origin->dispatch.queue.count >= EMULATION_COST * cores;
}

void arch_match_review(struct origin *origin)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++)
        origin->dispatch.lenders.items[i]->barred_kinds = 0;
    for (unsigned kind = 0; kind < DISPATCH_KINDS; kind++) {
        if (!(origin->arch_match->kinds >> kind & 1))
            continue;
        bool may_emulate = kind >= ARCHITECTURE_COUNT && is_worth_emulating(origin, kind);
        for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
            struct dispatch_lender *lender = origin->dispatch.lenders.items[i];
            if (is_native(lender->owner, architecture_of_kind(origin, kind)))
                continue;
            enum cross_method method = method_for(lender->owner, kind);
            if (method != CROSS_COMPILER && !(method == CROSS_EMULATOR && may_emulate))
                lender->barred_kinds |= (uint64_t)1 << kind;
        }
    }
}

struct reason arch_match_explain(const struct request *request)
{
    struct probed_compiler *compiler = compiler_of(request->origin, request->job->kind);
    unsigned architecture = architecture_of_kind(request->origin, request->job->kind);
    const struct lender_conn *conn = find_foreign_lender(request->origin, architecture);
    struct err why = {.text = "its compiler has yet to be probed"};
    if (!compiler)
        check_eligible(request, &why);
    else if (compiler->probe->state == COMPILER_PROBE_FAILED)
        why = compiler->probe->failure;
    else if (compiler->probe->state == COMPILER_PROBE_PASSED && conn)
        err_set(&why, "on %s, %s%s", conn->member.status.name, support_of(compiler, conn)->refusals,
                method_for(conn, request->job->kind) == CROSS_EMULATOR
                    ? "; emulation would be slower than waiting"
                    : "");
    return reason_format(REASON_ARCHITECTURE, "no peer is %s: %s", architecture_name(architecture),
                         why.text);
}

/* A lease's note says under which probe, and by what method, it was granted. */
static uint64_t note_for(const struct probed_compiler *compiler, enum cross_method method)
{
    return compiler->serial * CROSS_METHOD_COUNT + method;
}

void arch_match_write_spec(const struct lender_conn *conn, struct dispatch_lease *lease,
                           struct buf *out)
{
    struct request *request = lease->job->owner;
    struct probed_compiler *compiler = compiler_of(conn->origin, lease->job->kind);
    if (!compiler || is_native(conn, compiler->probe->spec.architecture))
        return;
    const struct cross_support *support = support_of(compiler, conn);
    struct cross_spec spec = compiler->probe->spec;
    spec.method = support->method;
    spec.proof = support->proof;
    cross_spec_write(&spec, out);
    access_allow(request->plan.policy, spec.test_dir, ALLOW_SOURCES, false);
    lease->note = note_for(compiler, spec.method);
}

void arch_match_learn(const struct lender_conn *conn, const struct dispatch_lease *lease,
                      const struct peer_cross_result *cross, struct span reason)
{
    struct probed_compiler *compiler = compiler_of(conn->origin, lease->job->kind);
    struct cross_support *support = support_of(compiler, conn);
    if (lease->note != note_for(compiler, support->method))
        return;
    if (!cross->refused) {
        span_to_bytes(cross->proof, &support->proof, sizeof support->proof);
        return;
    }
    char text[sizeof(struct err)];
    size_t length = strlen(support->refusals);
    span_to_text(reason, text, sizeof text);
    text_format(support->refusals + length, sizeof support->refusals - length, "%s%s",
                length ? "; " : "", text);
    text_make_printable(support->refusals);
    support->method++;
    log_info("%s has no substitute for %s: %s", conn->member.status.name, compiler->probe->program,
             support->refusals);
    if (!compiler->failed_at)
        compiler->failed_at = uv_now(conn->origin->loop);
}

uint32_t arch_match_cpu_ms(const struct dispatch_lease *lease, uint32_t cpu_ms)
{
    bool is_emulated = lease->note % CROSS_METHOD_COUNT == CROSS_EMULATOR;
    return cpu_ms / (is_emulated ? EMULATION_COST : 1);
}

int arch_match_validate(const struct request *request, struct arch_match_tag arch_tag,
                        const struct observations *observed, struct err *err)
{
    if (!arch_tag.note)
        return 0;
    const struct probed_compiler *compiler = compiler_of(request->origin, arch_tag.kind);
    /* The lender did not read the compiler, so no observation covers it. */
    if (arch_tag.note / CROSS_METHOD_COUNT != compiler->serial ||
        !compiler_probe_holds(compiler->probe))
        return err_set(err, "the compiler changed while a peer ran a substitute for it");
    /* It may have been started ahead, before its wrapper was known. */
    if (check_eligible(request, err))
        return -1;
    /* Another build of the compiler passes over one in silence, and reads the header. */
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item =
            file_cache_by_id(request->origin->file_cache, observed->ids.items[i]);
        if (item && item->kind != FACT_ABSENT &&
            (text_ends_with(item->path, ".gch") || text_ends_with(item->path, ".pch")))
            return err_set(err, "the precompiled header %s needs this architecture", item->path);
    }
    return 0;
}

void arch_match_add_accesses(const struct origin *origin, struct arch_match_tag arch_tag,
                             struct access_log *accesses)
{
    compiler_probe_add_accesses(compiler_of(origin, arch_tag.kind)->probe, accesses);
}
