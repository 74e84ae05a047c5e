#include "toolchain/compiler/compiler.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/action/result.h"
#include "toolchain/compiler/clang_tidy.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/rustc.h"

#define MOST_REMEMBERED 256

static const struct compiler_ops *const all_ops[] = {&rustc_ops, &gcc_ops};

const struct compiler_ops *compiler_ops_of(enum compiler_family family)
{
    static const struct compiler_ops *const by_family[COMPILER_FAMILY_COUNT] = {
        [COMPILER_UNKNOWN] = &gcc_ops,
        [COMPILER_GCC] = &gcc_ops,
        [COMPILER_CLANG] = &gcc_ops,
        [COMPILER_CLANG_TIDY] = &clang_tidy_ops,
        [COMPILER_RUSTC] = &rustc_ops};
    return by_family[family];
}

bool compiler_may_have_broken(enum compiler_family family, const struct result *result)
{
    const struct compiler_ops *ops = compiler_ops_of(family);
    return result->exit_status && !(ops->fails_by_findings && ops->fails_by_findings(result));
}

struct compiler compiler_identify(struct compiler_cache *cache, const char *path)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return (struct compiler){0};
    uint64_t signature[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                            (uint64_t)clock_nanoseconds(status.st_ctim)};
    struct span key = span_of(signature, sizeof signature);
    struct compiler *known = hashmap_get(&cache->by_signature, key);
    if (known)
        return *known;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return (struct compiler){0};
    known = mem_new(sizeof *known);
    for (size_t i = 0; i < COUNT_OF(all_ops); i++)
        if (all_ops[i]->identify(fd, known))
            break;
    close(fd);
    if (cache->by_signature.count >= MOST_REMEMBERED)
        compiler_cache_free(cache);
    hashmap_put(&cache->by_signature, key, known);
    return *known;
}

void compiler_cache_free(struct compiler_cache *cache)
{
    hashmap_free(&cache->by_signature, free);
}

bool args_have(const struct cache_args *args, enum arg_kind kind, const char *name)
{
    for (size_t i = 0; i < args->list.count; i++) {
        const struct cache_arg *arg = &args->list.items[i];
        if (arg->kind == kind && (!name || !strcmp(arg->name, name)))
            return true;
    }
    return false;
}

bool arg_is_path(const struct cache_arg *arg)
{
    return arg->kind >= ARG_SOURCE;
}

void args_free(struct cache_args *args)
{
    free(args->list.items);
    *args = (struct cache_args){0};
}
