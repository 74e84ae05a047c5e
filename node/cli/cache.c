/* mesh cache. It works on the directory itself, so that a running node never waits for it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/config/config.h"
#include "node/host/paths.h"
#include "toolchain/cache/local_storage.h"

#define SIZE_OF_CAP UINT32_MAX /* in place of a size that is not given */

struct cache_options {
    bool as_json, trims;
    uint32_t size_mb;
};

struct cache_info {
    char local_dir[LIMIT_PATH];
    uint64_t cap;
    struct storage_counts counts;
    bool is_from_node;
};

static int read_options(struct cache_options *options, int argc, char **argv)
{
    bool trims = false, clears = false;
    const struct flag flags[] = {{"json", .is_given = &options->as_json},
                                 {"trim", .is_given = &trims, .parse = units_parse_mb, 0,
                                  SIZE_OF_CAP - 1, &options->size_mb},
                                 {"clear", .is_given = &clears},
                                 {0}};
    if (cli_parse(argc, argv, flags, FLAGS_ANY_OPERANDS) < 0)
        return EXIT_USAGE;
    char **rest = argv + 1;
    if (*rest && !trims && !clears) {
        trims = !strcmp(*rest, "trim");
        clears = !strcmp(*rest, "clear");
        rest += trims || clears;
    }
    if (trims && clears)
        return cli_complain(EXIT_USAGE, "give trim or clear, not both");
    if (trims && *rest && options->size_mb == SIZE_OF_CAP) {
        struct err err;
        if (units_parse_mb(*rest++, 0, SIZE_OF_CAP - 1, &options->size_mb, &err))
            return cli_complain(EXIT_USAGE, "trim: %s", err.text);
    }
    if (*rest)
        return cli_complain(EXIT_USAGE, "unexpected argument '%s'; see `mesh help cache`", *rest);
    options->trims = trims || clears;
    if (clears)
        options->size_mb = 0;
    return 0;
}

static int ask_node(struct cache_info *info, bool recounts, struct err *err)
{
    struct control_call call = {0};
    CONTROL_BEGIN(&call.request, control_cache, .recount = recounts);
    int status = control_call(&call, control_connect(err), err);
    if (!status) {
        struct control_cache_reply reply = WIRE_READ(control_cache_reply, call.reply);
        *info = (struct cache_info){.cap = reply.cap,
                                    .counts = {reply.here, reply.peers, reply.misses},
                                    .is_from_node = true};
        if (!span_to_text(reply.dir, info->local_dir, sizeof info->local_dir))
            status = err_set(err, "the node's answer names no directory");
    }
    control_call_free(&call);
    return status;
}

static int read_settings(struct cache_info *info, struct err *err)
{
    struct paths paths;
    struct config config = {0};
    if (paths_find_local(&paths, err))
        return -1;
    text_copy(info->local_dir, sizeof info->local_dir, paths.local);
    int status = config_load_standard(&config, err);
    info->cap = config.now.cache_mb * (uint64_t)MIB;
    config_free(&config);
    return status;
}

static int find_cache(struct cache_info *info, struct err *err)
{
    int status = ask_node(info, false, err);
    if (status && err->number == ENOENT)
        status = read_settings(info, err);
    if (status)
        return -1;
    /* Anyone can take a name in /var/tmp first, and nothing is to be deleted on their say. */
    int fd = paths_open_private(info->local_dir, err);
    if (fd < 0)
        return err->number == ENOENT ? 0 : -1;
    close(fd);
    return 0;
}

static void print_json(const char *dir, const struct cache_info *info, struct storage_usage usage)
{
    json_t *json = json_object();
    json_put_text(json, "folder", dir);
    json_put_uint(json, "bytes", usage.bytes);
    json_put_uint(json, "cap_bytes", info->cap);
    json_put_uint(json, "entries", usage.entries);
    json_put_uint(json, "hits_here", info->counts.hits_here);
    json_put_uint(json, "hits_on_peers", info->counts.hits_on_peers);
    json_put_uint(json, "misses", info->counts.misses);
    cli_print_json(json);
}

static const char *show_bytes(uint64_t bytes, char out[UNITS_TEXT_SIZE])
{
    bool is_large = bytes >= GIB;
    text_format(out, UNITS_TEXT_SIZE, "%.1f %s", (double)bytes / (double)(is_large ? GIB : MIB),
                is_large ? "GiB" : "MiB");
    return out;
}

static void print_table(const char *dir, const struct cache_info *info, struct storage_usage usage)
{
    char size[UNITS_TEXT_SIZE], cap[UNITS_TEXT_SIZE];
    printf("directory      %s\n", dir);
    printf("size           %s of %s\n", show_bytes(usage.bytes, size), show_bytes(info->cap, cap));
    printf("entries        %" PRIu64 "\n", usage.entries);
    printf("hits here      %" PRIu64 "\n", info->counts.hits_here);
    printf("hits on peers  %" PRIu64 "\n", info->counts.hits_on_peers);
    printf("misses         %" PRIu64 "\n", info->counts.misses);
}

int command_cache(int argc, char **argv)
{
    struct cache_options options = {.size_mb = SIZE_OF_CAP};
    struct cache_info info = {0};
    struct err err;
    int status = read_options(&options, argc, argv);
    if (status)
        return status;
    if (crypto_start(&err) || find_cache(&info, &err))
        return cli_fail(&err);
    uint64_t most = options.size_mb == SIZE_OF_CAP ? info.cap : options.size_mb * (uint64_t)MIB;
    struct local_storage *storage = storage_open(info.local_dir, UINT64_MAX);
    struct storage_usage usage = storage_trim(storage, options.trims ? most : UINT64_MAX);
    if (!info.is_from_node)
        info.counts = storage_read_counts(storage);
    else if (options.trims)
        ask_node(&info, true, NULL);
    (options.as_json ? print_json : print_table)(storage_dir(storage), &info, usage);
    if (options.trims && usage.bytes > most)
        status = cli_complain(EXIT_FAILURE, "some files in %s could not be removed",
                              storage_dir(storage));
    storage_close(storage);
    return status;
}
