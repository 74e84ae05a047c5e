#include "toolchain/audit.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define LARGEST_SEARCHED (64 * MIB)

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
static int check_variables(const struct plan *plan, const struct item *program, struct err *err)
{
    struct buf bytes = {0};
    int fd = catalog_open(program), status = 0;
    if (fd < 0 || file_read_fd(fd, LARGEST_SEARCHED, &bytes, NULL))
        status = err_set(err, "cannot tell which variables %s reads", program->path);
    for (size_t i = 0; !status && i < plan->withheld.count; i++) {
        const char *name = plan->withheld.items[i];
        if (strlen(name) > 1 && holds_string(buf_span(&bytes), name))
            status = err_set(err, "%s may read $%s, which does not travel", program->path, name);
    }
    if (fd >= 0)
        close(fd);
    buf_free(&bytes);
    return status;
}

int audit_result(const struct plan *plan, const struct catalog *catalog, const struct seen *seen,
                 const struct outcome *outcome, struct err *err)
{
    /* A lender short of memory or disk makes a compiler fail just as a mistake in the source does.
     */
    if (outcome->exit_status)
        return err_set(err, "it failed on a peer, and errors are confirmed at home");
    for (size_t i = 0; i < outcome->changes.count; i++)
        if (!scope_may_change(plan->scope, outcome->changes.items[i].path))
            return err_set(err, "it writes %s, which is not one of its outputs",
                           outcome->changes.items[i].path);
    for (size_t i = 0; i < seen->ids.count; i++) {
        const struct item *item = catalog_by_id(catalog, seen->ids.items[i]);
        if (item && item->is_hashed && item->is_program &&
            !scope_is_toolchain(plan->scope, item->path) && check_variables(plan, item, err))
            return -1;
    }
    return 0;
}
