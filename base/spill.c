#include "base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/str.h"

static char spill_dir[LIMIT_PATH];
static LIST_HEAD(, spill) spills;

void spill_set_dir(const char *dir)
{
    text_copy(spill_dir, sizeof spill_dir, dir);
}

bool spill_is_enabled(void)
{
    return spill_dir[0];
}

static int fail(struct err *err)
{
    return err_system(err, "cannot write to %s", spill_dir);
}

struct spill *spill_new(size_t size, struct err *err)
{
    /* NFS has no O_TMPFILE. */
    char *path = mem_format("%s/spill-XXXXXX", spill_dir);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        fail(err);
    else
        unlink(path);
    free(path);
    if (fd < 0)
        return NULL;
    struct spill *spill = mem_new(sizeof *spill);
    spill->fd = fd;
    LIST_INSERT_HEAD(&spills, spill, link);
    if (!spill_grow(spill, size, err))
        return spill;
    spill_free(spill);
    return NULL;
}

int spill_grow(struct spill *spill, size_t size, struct err *err)
{
    /* Growing past `ulimit -f` would end the process with a signal. */
    struct rlimit limit;
    errno = !getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur
                ? EFBIG
                : posix_fallocate(spill->fd, (off_t)spill->size, (off_t)(size - spill->size));
    if (errno)
        return fail(err);
    void *data = spill->data ? mremap(spill->data, spill->size, size, MREMAP_MAYMOVE)
                             : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, spill->fd, 0);
    if (data == MAP_FAILED)
        return fail(err);
    spill->data = data;
    spill->size = size;
    return 0;
}

void spill_free(struct spill *spill)
{
    LIST_REMOVE(spill, link);
    if (spill->data)
        munmap(spill->data, spill->size);
    close(spill->fd);
    free(spill);
}

const struct spill *spill_holding(struct span bytes)
{
    for (const struct spill *spill = LIST_FIRST(&spills); spill; spill = LIST_NEXT(spill, link))
        if ((uintptr_t)bytes.data - (uintptr_t)spill->data < spill->size)
            return spill;
    return NULL;
}
