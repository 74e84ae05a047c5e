#include "toolchain/sandbox/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/str.h"
#include "toolchain/sandbox/syscall_table.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

struct filter_rule {
    scmp_filter_ctx filter;
    const struct call_rule *rule;
    enum call_action action;
};

static int add_call(void *context, int number)
{
    const struct filter_rule *addition = context;
    uint32_t action = addition->action == CALL_FREE     ? SCMP_ACT_ALLOW
                      : addition->action == CALL_ABSENT ? SCMP_ACT_ERRNO(ENOSYS)
                                                        : SCMP_ACT_ERRNO(0);
    if (addition->action < CALL_FREE)
        return 0;
    return seccomp_rule_add_array(addition->filter, action, number,
                                  call_rule_conditions(addition->rule), addition->rule->conditions);
}

static int add_rules(scmp_filter_ctx filter, bool is_generic, struct err *err)
{
    if (seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS))
        return err_set(err, "cannot compile the system call filter");
    for (const struct call_rule *rule = call_table; rule->names; rule++) {
        struct filter_rule addition = {filter, rule, is_generic ? rule->generic : rule->compile};
        if (call_rule_each(rule, add_call, &addition))
            return err_set(err, "libseccomp has no rule for one of: %s", rule->names);
    }
    return 0;
}

int filter_build(bool is_generic, struct buf *program, struct err *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);
    if (!filter)
        return err_set(err, "this kernel has no seccomp notification");
    int fd = memfd_create("filter", MFD_CLOEXEC), status = add_rules(filter, is_generic, err);
    if (!status && (fd < 0 || seccomp_export_bpf(filter, fd) || lseek(fd, 0, SEEK_SET) ||
                    file_read_fd(fd, 64 * KIB, program, NULL)))
        status = err_set(err, "cannot compile the system call filter");
    if (fd >= 0)
        close(fd);
    seccomp_release(filter);
    return status;
}

int filter_install(struct span program)
{
    struct sock_fprog code = {(unsigned short)(program.size / sizeof(struct sock_filter)),
                              (struct sock_filter *)program.data};
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &code);
    if (fd < 0 && errno == EINVAL) /* before Linux 5.19 */
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code);
    return (int)fd;
}

void filter_name_call(int number, char *out, size_t capacity)
{
    char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    if (name)
        text_copy(out, capacity, name);
    else
        text_format(out, capacity, "number %d", number);
    free(name);
}
