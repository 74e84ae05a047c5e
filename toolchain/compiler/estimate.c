#include "toolchain/compiler/estimate.h"

#include <stdlib.h>
#include <string.h>

#include "crypto/hash.h"

#define BUCKETS ((size_t)2048)
#define BUCKET ((size_t)8)
#define UNKNOWN_COMMAND_MS 1000
#define UNKNOWN_COMMAND_MB 64
#define UNKNOWN_CRATE_MB 300
#define LONG_CRATE_MS 60000
#define LONGEST_MS 3600000
#define MOST_LINK_MB 4000
/* A source's size says little of its headers and templates: with gcc 12 at -O2 -g, two lines that
 * use <regex> take 400 MB. */
#define UNSEEN_CXX_MB 512
#define UNSEEN_C_MB 192

/* Bytes of input per millisecond. */
#define PLAIN_LINK_RATE 50000
#define LTO_RATE 300
#define NETWORK_RATE 30000 /* a wired LAN, counting the output's way back */

#define SHORTEST_REMOTE_LINK_MS 1000

/* Names are not kept: taking one task for another only misplaces it in the queue. */
struct estimate_slot {
    uint32_t tag; /* 0 in an empty slot */
    struct estimate estimate;
};

static struct estimate_slot *bucket_of(const struct estimates *estimates, const char *name,
                                       uint32_t *tag)
{
    uint32_t words[2];
    struct hash hash = hash_bytes(span_of_text(name));
    memcpy(words, hash.bytes, sizeof words);
    *tag = words[0] | 1;
    return estimates->slots + words[1] % BUCKETS * BUCKET;
}

static const struct estimate *look_up(const struct estimates *estimates, const char *name)
{
    uint32_t tag;
    const struct estimate_slot *bucket = estimates->slots ? bucket_of(estimates, name, &tag) : NULL;
    for (size_t i = 0; bucket && i < BUCKET; i++)
        if (bucket[i].tag == tag)
            return &bucket[i].estimate;
    return NULL;
}

static struct estimate guess_afresh(const struct plan *plan)
{
    if (plan->name)
        return (struct estimate){UNKNOWN_COMMAND_MS, UNKNOWN_COMMAND_MB};
    /* A crate's first file says little of its size. Equal guesses keep cargo's order, in which no
     * chain of small crates waits behind the large ones. */
    if (plan->family == COMPILER_RUSTC)
        return (struct estimate){UNKNOWN_COMMAND_MS, UNKNOWN_CRATE_MB};
    uint64_t total_ms = 0;
    for (size_t i = 0; i < plan->sources.count; i++) {
        struct stat status;
        uint64_t size = stat(plan->sources.items[i], &status) ? 0 : (uint64_t)status.st_size;
        /* LAPACK's sources take 1 ms for every 200 bytes at -O2, and are half comments. */
        total_ms += plan->is_fortran ? 20 + size / 150
                    : plan->is_cxx   ? 600 + size / 15
                                     : 50 + size / 70;
    }
    if (plan->product == PRODUCT_LINK)
        total_ms += 30 + plan->link.bytes / (plan->link.uses_lto ? LTO_RATE : PLAIN_LINK_RATE);
    total_ms = MIN_OF(total_ms, LONGEST_MS);
    /* A link's inputs are held twice on a lender: as files, and by the linker. */
    uint64_t memory_mb = (plan->is_cxx ? 250 : 64) + MIN_OF(total_ms / 40, 1000) +
                         MIN_OF(2 * plan->link.bytes / MIB, MOST_LINK_MB);
    return (struct estimate){(uint32_t)total_ms, (uint32_t)memory_mb};
}

struct estimate estimates_guess(const struct estimates *estimates, const struct plan *plan)
{
    const struct estimate *known = look_up(estimates, plan_name(plan));
    if (!known)
        return guess_afresh(plan);
    return (struct estimate){known->cpu_ms,
                             known->memory_mb ? known->memory_mb : guess_afresh(plan).memory_mb};
}

uint32_t estimates_most_ms(const struct estimates *estimates, const struct plan *plan)
{
    /* cargo compiles one source both for build scripts and, optimised, for the program. */
    uint32_t ms = estimates_guess(estimates, plan).cpu_ms;
    return plan->family == COMPILER_RUSTC ? MAX_OF(ms, LONG_CRATE_MS) : ms;
}

uint32_t estimates_most_mb(const struct estimates *estimates, const struct plan *plan)
{
    const struct estimate *known = look_up(estimates, plan_name(plan));
    /* Nothing is known of a generic command, or of one that runs locally. */
    bool may_be_large = plan->is_cxx || plan->link.uses_lto || plan->family == COMPILER_UNKNOWN ||
                        plan->family == COMPILER_RUSTC;
    uint32_t unseen_mb = may_be_large ? UNSEEN_CXX_MB : UNSEEN_C_MB;
    if (!known || !known->memory_mb)
        return unseen_mb + guess_afresh(plan).memory_mb;
    /* The source or the options may have changed since. */
    return MAX_OF(known->memory_mb + known->memory_mb / 2, unseen_mb);
}

static void remember(struct estimates *estimates, const char *name, uint64_t ms, uint32_t memory_mb)
{
    uint32_t tag;
    if (!estimates->slots)
        estimates->slots = mem_new(BUCKETS * BUCKET * sizeof *estimates->slots);
    /* A bucket holds the latest first, and drops the earliest. */
    struct estimate_slot *bucket = bucket_of(estimates, name, &tag);
    size_t replaced = 0;
    while (replaced < BUCKET - 1 && bucket[replaced].tag != tag)
        replaced++;
    memmove(bucket + 1, bucket, replaced * sizeof *bucket);
    bucket[0] = (struct estimate_slot){tag, {(uint32_t)MIN_OF(ms, LONGEST_MS), memory_mb}};
}

void estimates_learn(struct estimates *estimates, const struct plan *plan, struct estimate took)
{
    remember(estimates, plan_name(plan), took.cpu_ms, took.memory_mb);
}

void estimates_learn_duration(struct estimates *estimates, const char *name, uint64_t ms)
{
    const struct estimate *known = look_up(estimates, name);
    remember(estimates, name, ms, known ? known->memory_mb : 0);
}

bool estimates_link_is_worth_sending(const struct estimates *estimates, const struct plan *plan)
{
    uint32_t ms = estimates_guess(estimates, plan).cpu_ms;
    return ms >= SHORTEST_REMOTE_LINK_MS && ms >= 2 * plan->link.bytes / NETWORK_RATE;
}

void estimates_free(struct estimates *estimates)
{
    free(estimates->slots);
    estimates->slots = NULL;
}
