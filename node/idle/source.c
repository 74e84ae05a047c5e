#include "node/idle/source.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

void source_report(struct idle_source *source, enum activity activity)
{
    source->finding.activity = activity;
    source->context->changed(source->context);
}

void *source_new_for_session(struct source_context *context, size_t size)
{
    struct idle_source *source = mem_new(size);
    source->context = context;
    source->finding = (struct idle_finding){.coverage = COVERAGE_USER, .user = getuid()};
    return source;
}

uv_timer_t *source_timer(uv_loop_t *loop, void *data)
{
    uv_timer_t *timer = mem_new(sizeof *timer);
    uv_timer_init(loop, timer);
    timer->data = data;
    return timer;
}

uv_poll_t *source_poll(uv_loop_t *loop, int fd, uv_poll_cb readable, void *data)
{
    uv_poll_t *poll = mem_new(sizeof *poll);
    if (uv_poll_init(loop, poll, fd) != 0) {
        free(poll);
        return NULL;
    }
    poll->data = data;
    uv_poll_start(poll, UV_READABLE, readable);
    return poll;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void source_close_handle(void *handle)
{
    if (handle)
        uv_close(handle, free_handle);
}

bool source_load(const char *library, const struct source_symbol *symbols, size_t count,
                 void *table)
{
    void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < count; i++) {
        void *function = loaded ? dlsym(loaded, symbols[i].name) : NULL;
        if (!function) {
            log_info("cannot watch the desktop for input: %s", dlerror());
            return false;
        }
        memcpy((char *)table + symbols[i].offset, &function, sizeof function);
    }
    return true;
}
