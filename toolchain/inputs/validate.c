#include "toolchain/inputs/validate.h"

#include <ctype.h>
#include <string.h>

#include "base/compress.h"
#include "base/path.h"
#include "base/reason.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/compiler/specs_file.h"
#include "toolchain/policy/language.h"
#include "toolchain/policy/shell_words.h"
#include "toolchain/policy/toolchain_files.h"

#define LARGEST_SEARCHED (64 * MIB)
#define LARGEST_SCRIPT (4 * MIB)

static bool holds_string(struct span bytes, const char *text)
{
    const uint8_t *end = bytes.data + bytes.size;
    for (const uint8_t *at = bytes.data;
         at && (at = memmem(at, (size_t)(end - at), text, strlen(text) + 1)); at++)
        if (at == bytes.data || (!isalnum(at[-1]) && at[-1] != '_'))
            return true;
    return false;
}

/* The compiler's variables are known, but a project's own plugin or assembler may read any. One
 * that it reads is all but certain to be spelled out in it. */
static int check_variables(const struct plan *plan, const struct cached_path *program,
                           struct err *err)
{
    struct buf bytes = {0};
    int status = 0;
    if (plan->withheld.count && !file_cache_read(program, LARGEST_SEARCHED, &bytes))
        status = err_set(err, "cannot tell which variables %s reads", program->path);
    for (size_t i = 0; !status && i < plan->withheld.count; i++) {
        const char *name = plan->withheld.items[i];
        if (plan->reads_any_variable ? shell_words_mention(buf_span(&bytes), name)
                                     : strlen(name) > 1 && holds_string(buf_span(&bytes), name))
            status =
                err_set(err, "%s may read $%s, which is not sent to peers", program->path, name);
    }
    buf_free(&bytes);
    return status;
}

/* A linker reads the shared libraries that it is given, and lld its old output, but runs none. */
static bool may_have_run(const struct plan *plan, const struct cached_path *program)
{
    if (plan->product != PRODUCT_LINK || plan->runs_other_code)
        return true;
    return !language_is_for_linker(program->path) &&
           !access_may_change(plan->policy, program->path) &&
           !strings_contain(&plan->link.inputs, program->path);
}

/* The look at the clock that stamps a module hides any other. */
static int check_time_macros(const struct cached_path *file, struct err *err)
{
    struct buf text = {0};
    if (text_ends_with(file->path, ".gcm"))
        return 0;
    bool is_clear =
        file_cache_read(file, LARGEST_SEARCHED, &text) && !source_mentions_clock(buf_span(&text));
    buf_free(&text);
    return is_clear ? 0 : err_set(err, "%s may read the clock (__DATE__ or the like)", file->path);
}

/* A driver finds these unasked, so the plan knows nothing of what they add. */
static bool is_driver_settings(const struct cached_path *file)
{
    return text_ends_with(file->path, ".cfg") || text_ends_with(file->path, "/specs") ||
           text_ends_with(file->path, "/.clang-tidy");
}

static int check_for_native_cpu(const struct cached_path *file, struct err *err)
{
    static const char *const options[] = {"-march=native", "-mtune=native", "-mcpu=native"};
    struct buf text = {0};
    bool is_clear = file_cache_read(file, LARGEST_SEARCHED, &text);
    for (size_t i = 0; is_clear && i < COUNT_OF(options); i++)
        is_clear = !span_holds(buf_span(&text), options[i]);
    buf_free(&text);
    return is_clear ? 0 : err_set(err, "%s may add -march=native or the like", file->path);
}

/* Any file that a generic command reads could be a script for it. */
static bool may_read_secrets(const struct plan *plan, const struct cached_path *file)
{
    if (!plan->withheld.count ||
        (!file->is_program && (size_t)file->status.st_size > LARGEST_SCRIPT))
        return false;
    if (access_is_system_path(file->path))
        return plan->root[1] && path_is_within(file->path, plan->root);
    return !access_is_toolchain(plan->policy, file->path) ||
           strings_contain(&plan->sources, file->path) ||
           strings_contain(&plan->inputs, file->path);
}

static int check_file(const struct plan *plan, const struct cached_path *item, struct err *err)
{
    if (plan->reads_any_variable)
        return may_read_secrets(plan, item) ? check_variables(plan, item, err) : 0;
    if (!plan->needs_same_cpu && is_driver_settings(item) && check_for_native_cpu(item, err))
        return -1;
    if (!(item->is_program || plan->stamps_modules) ||
        access_is_toolchain(plan->policy, item->path))
        return 0;
    if (item->is_program)
        return may_have_run(plan, item) && !toolchain_files_is_compiler(plan->policy, item->path)
                   ? check_variables(plan, item, err)
                   : 0;
    return plan->stamps_modules ? check_time_macros(item, err) : 0;
}

int validate_reads(const struct plan *plan, const struct file_cache *cache,
                   const struct observations *observed, struct err *err)
{
    for (size_t i = 0; i < observed->ids.count + observed->confirmed.count; i++) {
        const struct cached_path *item = file_cache_by_id(
            cache, i < observed->ids.count ? observed->ids.items[i]
                                           : observed->confirmed.items[i - observed->ids.count]);
        if (item && item->is_hashed && check_file(plan, item, err))
            return -1;
    }
    return 0;
}

/* The plan took the specs files that it could not find to be plain. */
static int check_specs(const struct plan *plan, const struct file_cache *cache,
                       const struct observations *observed, struct err *err)
{
    struct strings names = {0};
    int status = 0;
    for (size_t i = 0; i < plan->specs.count; i++)
        strings_add(&names, plan->specs.items[i]);
    for (size_t i = 0; !status && i < names.count; i++)
        for (size_t j = 0; !status && j < observed->ids.count; j++) {
            const struct cached_path *item = file_cache_by_id(cache, observed->ids.items[j]);
            if (item && (item->kind == FACT_FILE || item->kind == FACT_SYMLINK) &&
                !strcmp(path_name(item->path), path_name(names.items[i])) &&
                !specs_file_is_plain(item->path, &names))
                status = err_set(err, "the specs file %s does more than add options", item->path);
        }
    strings_free(&names);
    return status;
}

int validate_result(const struct plan *plan, const struct file_cache *cache,
                    const struct observations *observed, const struct result *result,
                    struct err *err)
{
    /* A lender short of memory or disk makes a compiler fail as a mistake in the source does. */
    if (!plan->accepts_failure && compiler_may_have_broken(plan->family, result))
        return err_set(err, "%s", reason_of(REASON_ERRORS).text);
    if (validate_outputs(plan, result, err))
        return -1;
    if (!plan->runs_other_code && check_specs(plan, cache, observed, err))
        return -1;
    for (size_t i = 0; plan->may_name_inodes && i < result->changes.count; i++)
        if (result_block_may_hold(result->changes.items[i].content, "__omp_offloading_"))
            return err_set(err, "clang names its OpenMP target regions after the source's inode");
    /* lto-wrapper warns when it finds no jobserver, which on the origin it might have found. */
    if (plan->link.seeks_jobserver && result_block_may_hold(result->errors, "lto-wrapper"))
        return err_set(err, "its messages depend on make's jobserver, which is not sent to peers");
    return validate_reads(plan, cache, observed, err);
}
