/* mesh cache. It works on the directory itself, so that a running node never waits for it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/config/config.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/host/paths.h"
#include "node/proto/control.h"
#include "toolchain/cache/local_storage.h"

struct cache_options {
    bool as_json, trims, has_size;
    uint32_t size_mb;
};

struct cache_info {
    char local_dir[LIMIT_PATH];
    uint64_t cap;
    struct storage_counts counts;
    bool is_from_node;
};

static bool is_verb(const char *argument, const char *verb)
{
    return !strcmp(argument + (text_starts_with(argument, "--") ? 2 : 0), verb);
}

static int take_size(struct cache_options *options, const char *text)
{
    struct err err;
    options->trims = options->has_size = true;
    if (units_parse_mb(text, 0, UINT32_MAX, &options->size_mb, &err))
        return cli_complain(EXIT_USAGE, "trim: %s", err.text);
    return 0;
}

static int read_options(struct cache_options *options, int argc, char **argv)
{
    int status = 0;
    for (int i = 1; !status && i < argc; i++) {
        if (!strcmp(argv[i], "--json"))
            options->as_json = true;
        else if (!options->trims && is_verb(argv[i], "trim"))
            options->trims = true;
        else if (!options->trims && is_verb(argv[i], "clear"))
            options->trims = options->has_size = true;
        else if (!options->trims && text_starts_with(argv[i], "--trim="))
            status = take_size(options, argv[i] + strlen("--trim="));
        else if (options->trims && !options->has_size && argv[i][0] != '-')
            status = take_size(options, argv[i]);
        else
            status = command_refuse_argument("cache", argv[i]);
    }
    return status;
}

static int ask_node(struct cache_info *info, bool recounts, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    struct wire_out out = control_begin(&request, CONTROL_CACHE);
    wire_put_bool(&out, "recount", recounts);
    int status = control_call(buf_span(&request), &bytes, &reply, err);
    if (!status) {
        const wire_value *root = &reply.root;
        *info = (struct cache_info){.cap = wire_uint(root, "cap"),
                                    .counts = {wire_uint(root, "here"), wire_uint(root, "peers"),
                                               wire_uint(root, "misses")},
                                    .is_from_node = true};
        if (!wire_text(root, "folder", info->local_dir, sizeof info->local_dir))
            status = err_set(err, "the node's answer names no directory");
        wire_doc_free(&reply);
    }
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

static int read_settings(struct cache_info *info, struct err *err)
{
    struct paths paths;
    struct config config = {0};
    if (paths_find_local(&paths, err))
        return -1;
    text_copy(info->local_dir, sizeof info->local_dir, paths.local);
    char *user_path = config_user_path();
    int status = config_load(&config, user_path, CONFIG_ADMIN_PATH, err);
    info->cap = config.now.cache_mb * (uint64_t)MIB;
    config_free(&config);
    free(user_path);
    return status;
}

/* Anyone can take a name in /var/tmp first, and nothing is to be deleted on their say. */
static int check_dir(const char *path, struct err *err)
{
    int fd = paths_open_private(path, err);
    if (fd < 0)
        return err->number == ENOENT ? 0 : -1;
    close(fd);
    return 0;
}

static int find_cache(struct cache_info *info, struct err *err)
{
    if (crypto_start(err) ||
        (ask_node(info, false, err) && (err->number != ENOENT || read_settings(info, err))))
        return -1;
    return check_dir(info->local_dir, err);
}

static void print_json(const char *dir, const struct cache_info *info, struct storage_usage usage)
{
    struct buf quoted = {0};
    text_append_json(&quoted, dir);
    printf("{\"directory\": %s, \"bytes\": %" PRIu64 ", \"cap_bytes\": %" PRIu64
           ", \"entries\": %" PRIu64 ", \"hits_here\": %" PRIu64 ", \"hits_on_peers\": %" PRIu64
           ", \"misses\": %" PRIu64 "}\n",
           buf_text(&quoted), usage.bytes, info->cap, usage.entries, info->counts.hits_here,
           info->counts.hits_on_peers, info->counts.misses);
    buf_free(&quoted);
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
    printf("directory         %s\n", dir);
    printf("size           %s of %s\n", show_bytes(usage.bytes, size), show_bytes(info->cap, cap));
    printf("entries        %" PRIu64 "\n", usage.entries);
    printf("hits here      %" PRIu64 "\n", info->counts.hits_here);
    printf("hits on peers  %" PRIu64 "\n", info->counts.hits_on_peers);
    printf("misses         %" PRIu64 "\n", info->counts.misses);
}

int command_cache(int argc, char **argv)
{
    struct cache_options options = {0};
    struct cache_info info = {0};
    struct err err;
    int status = read_options(&options, argc, argv);
    if (status)
        return status;
    if (find_cache(&info, &err))
        return cli_complain(EXIT_FAILURE, "%s", err.text);
    uint64_t most = options.has_size ? options.size_mb * (uint64_t)MIB : info.cap;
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
