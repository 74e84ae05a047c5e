#include "toolchain/cache/access_log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"

static bool is_time_zone(const char *path, const char *zone)
{
    if (!strcmp(path, "/etc/localtime") || strstr(path, "/zoneinfo/"))
        return true;
    /* The C library tries a file even for a TZ such as "UTC0". */
    if (!zone)
        return false;
    zone += zone[0] == ':';
    return text_ends_with(path, *zone ? zone : "/Universal");
}

bool trace_note_opening(struct trace *trace, const char *path, const char *zone)
{
    if (!strcmp(path, TRACE_SIGN_OF_UTC))
        return trace->spelled_utc = true;
    if (!strcmp(path, TRACE_SIGN_OF_LOCAL_TIME))
        return trace->spelled_local_time = true;
    trace->read_time_zone |= is_time_zone(path, zone);
    return false;
}

bool trace_may_show_file_time(const struct trace *trace)
{
    return trace->read_time_zone && (trace->spelled_local_time || !trace->spelled_utc);
}

bool trace_is_tuning_file(const char *path)
{
    return !strcmp(path, "/proc/sys/vm/overcommit_memory") ||
           text_starts_with(path, "/sys/kernel/mm/transparent_hugepage/");
}

static bool belongs_to_machine(const char *path)
{
    return (path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm")) ||
           path_is_within(path, "/proc") || path_is_within(path, "/sys");
}

static bool is_harmless(const char *path)
{
    return !strcmp(path, "/dev") || !strcmp(path, "/dev/null") || !strcmp(path, "/dev/urandom") ||
           text_starts_with(path, "/dev/mesh-") || !strcmp(path, "/proc/self/exe") ||
           !strcmp(path, "/proc/self/fd") || trace_is_tuning_file(path);
}

struct probe *trace_find(const struct trace *trace, const char *path)
{
    return table_get(&trace->by_path, span_of_text(path));
}

struct probe *trace_note(struct trace *trace, const char *path, unsigned uses)
{
    struct probe *probe = trace_find(trace, path);
    if (probe) {
        probe->uses |= probe->uses & PROBE_WRITE ? 0 : uses;
        return probe;
    }
    if (path[0] == '/' && belongs_to_machine(path)) {
        bool names_own_file = uses == PROBE_LINK && text_starts_with(path, "/proc/self/fd/");
        if (!names_own_file && !is_harmless(path))
            trace_spoil(trace, "it uses %s, which differs from run to run", path);
        return NULL;
    }
    if (trace->probes.count == LIMIT_OBSERVATIONS)
        trace_spoil(trace, "it used more than %d paths", LIMIT_OBSERVATIONS);
    if (!path[0] || trace->probes.count == LIMIT_OBSERVATIONS)
        return NULL;
    size_t size = strlen(path) + 1;
    probe = mem_new(sizeof *probe + size);
    probe->uses = uses;
    memcpy(probe->path, path, size);
    VEC_PUSH(trace->probes, probe);
    table_put(&trace->by_path, span_of_text(path), probe);
    return probe;
}

void trace_spoil(struct trace *trace, const char *format, ...)
{
    if (trace->flaw[0])
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(trace->flaw, sizeof trace->flaw, format, args);
    va_end(args);
}

void trace_free(struct trace *trace)
{
    table_free(&trace->by_path, free);
    free(trace->probes.items);
    *trace = (struct trace){0};
}

void trace_write(const struct trace *trace, struct wire_out *map)
{
    wire_put_text(map, "flaw", trace->flaw);
    wire_put_bool(map, "left", trace->left_its_dir);
    wire_put_bool(map, "zone", trace->read_time_zone);
    wire_put_bool(map, "utc", trace->spelled_utc);
    wire_put_bool(map, "local_time", trace->spelled_local_time);
    struct wire_out probes = wire_put_array(map, "probes");
    for (size_t i = 0; i < trace->probes.count; i++) {
        const struct probe *probe = trace->probes.items[i];
        struct wire_out fields = wire_put_array(&probes, NULL);
        wire_put_text(&fields, NULL, probe->path);
        wire_put_uint(&fields, NULL, probe->uses);
        if (!probe->has_stamp)
            continue;
        wire_put_uint(&fields, NULL, (uint64_t)probe->stamp.error);
        wire_put_uint(&fields, NULL, probe->stamp.device);
        wire_put_uint(&fields, NULL, probe->stamp.inode);
        wire_put_uint(&fields, NULL, (uint64_t)probe->stamp.ctime_ns);
    }
}

int trace_read(struct trace *trace, const wire_value *map, struct err *err)
{
    const wire_value *probes = wire_get(map, "probes");
    wire_text(map, "flaw", trace->flaw, sizeof trace->flaw);
    trace->left_its_dir = wire_bool(map, "left");
    trace->read_time_zone = wire_bool(map, "zone");
    trace->spelled_utc = wire_bool(map, "utc");
    trace->spelled_local_time = wire_bool(map, "local_time");
    if (!probes)
        return err_set(err, "the trace has no paths");
    for (size_t i = 0; i < wire_count(probes); i++) {
        const wire_value *fields = wire_at(probes, i);
        struct span text = wire_as_bytes(wire_at(fields, 0));
        char path[LIMIT_PATH];
        if (!text.size || text.size >= sizeof path || memchr(text.data, 0, text.size))
            return err_set(err, "the trace has a malformed path");
        memcpy(path, text.data, text.size);
        path[text.size] = '\0';
        struct probe *probe = trace_note(trace, path, (uint8_t)wire_as_uint(wire_at(fields, 1)));
        if (!probe)
            continue;
        probe->has_stamp = wire_count(fields) > 2;
        probe->stamp = (struct stamp){
            (int)wire_as_uint(wire_at(fields, 2)), wire_as_uint(wire_at(fields, 3)),
            wire_as_uint(wire_at(fields, 4)), (int64_t)wire_as_uint(wire_at(fields, 5))};
    }
    return 0;
}
