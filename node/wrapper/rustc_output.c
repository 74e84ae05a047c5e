#include "node/wrapper/rustc_output.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/file.h"
#include "toolchain/compiler/rustc.h"

static int print(struct span messages, bool has_announced, struct err *err)
{
    struct span notice = has_announced ? rustc_metadata_notice(messages) : (struct span){0};
    size_t start = notice.size ? (size_t)(notice.data - messages.data) : messages.size;
    size_t end = start + notice.size;
    if (file_write_fd(STDERR_FILENO, span_of(messages.data, start), err))
        return -1;
    return notice.size ? file_write_fd(STDERR_FILENO,
                                       span_of(messages.data + end, messages.size - end), err)
                       : 0;
}

void rustc_output_apply_early(struct early_output *early, struct span bytes)
{
    struct result result;
    struct err err;
    if (early->path || result_parse(&result, bytes, NULL))
        return;
    if (result.changes.count == 1 && !rustc_output_apply(early, &result, &err)) {
        struct span content = result.changes.items[0].content;
        early->path = mem_copy_text(result.changes.items[0].path);
        buf_append(&early->content, content.data, content.size);
    }
    result_free(&result);
}

int rustc_output_apply(const struct early_output *early, const struct result *result,
                       struct err *err)
{
    struct result files = {.out = result->out};
    struct buf messages = {0};
    int status = 0;
    for (size_t i = 0; i < result->changes.count; i++) {
        struct change change = result->changes.items[i];
        /* Dependants may be reading it, and would be out of date if its time moved. */
        if (!early->path || strcmp(change.path, early->path) != 0)
            VEC_PUSH(files.changes, change);
        else if (!span_equal(change.content, buf_span(&early->content)))
            status = err_set(err, "a second run gave another %s", early->path);
    }
    if (!status && result->errors.size)
        status = decompress_block(result->errors, LIMIT_RESULT, &messages, err);
    if (!status)
        status = result_apply(&files, err);
    if (!status && print(buf_span(&messages), early->path, err))
        status = RESULT_IN_PART;
    free(files.changes.items);
    buf_free(&messages);
    return status;
}

static bool capture_errors(void *fd)
{
    return dup2(*(int *)fd, STDERR_FILENO) >= 0;
}

static bool is_unchanged(const struct early_output *early)
{
    struct buf then = {0}, now = {0};
    bool is_same = !decompress_block(buf_span(&early->content), LIMIT_RESULT, &then, NULL) &&
                   !file_read(early->path, then.size, &now, NULL) &&
                   span_equal(buf_span(&then), buf_span(&now));
    buf_free(&then);
    buf_free(&now);
    return is_same;
}

int rustc_output_rerun(const struct early_output *early, const char *path, char **argv,
                       struct child *child)
{
    struct buf messages = {0};
    struct stat before;
    bool was_there = !stat(early->path, &before);
    int fd = memfd_create("errors", MFD_CLOEXEC);
    if (fd < 0 || child_start(child, path, argv, false, capture_errors, &fd, NULL)) {
        file_close(fd);
        return -1;
    }
    while (!child->has_ended)
        child_wait(child, -1);
    bool is_same = is_unchanged(early);
    if (was_there && is_same)
        utimensat(AT_FDCWD, early->path, (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    if (!lseek(fd, 0, SEEK_SET) && !file_read_fd(fd, LIMIT_RESULT, &messages, NULL))
        print(buf_span(&messages), true, NULL);
    /* Only a failure makes cargo compile the dependants again. */
    if (!is_same && !child_status(child)) {
        fprintf(stderr, "mesh: %s changed while other crates were using it; build again\n",
                early->path);
        child->wait_status = W_EXITCODE(EXIT_FAILURE, 0);
    }
    close(fd);
    buf_free(&messages);
    return 0;
}

void rustc_output_free(struct early_output *early)
{
    free(early->path);
    buf_free(&early->content);
}
