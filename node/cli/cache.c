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

struct wish {
    bool as_json, trims, has_size;
    uint32_t size_mb;
};

struct view {
    char local_dir[LIMIT_PATH];
    uint64_t cap;
    struct vault_counts counts;
    bool is_from_node;
};

static bool is_verb(const char *argument, const char *verb)
{
    return !strcmp(argument + (text_starts_with(argument, "--") ? 2 : 0), verb);
}

static int take_size(struct wish *wish, const char *text)
{
    struct err err;
    wish->trims = wish->has_size = true;
    if (units_parse_mb(text, 0, UINT32_MAX, &wish->size_mb, &err))
        return command_complain(EXIT_USAGE, "trim: %s", err.text);
    return 0;
}

static int read_wish(struct wish *wish, int argc, char **argv)
{
    int status = 0;
    for (int i = 1; !status && i < argc; i++) {
        if (!strcmp(argv[i], "--json"))
            wish->as_json = true;
        else if (!wish->trims && is_verb(argv[i], "trim"))
            wish->trims = true;
        else if (!wish->trims && is_verb(argv[i], "clear"))
            wish->trims = wish->has_size = true;
        else if (!wish->trims && text_starts_with(argv[i], "--trim="))
            status = take_size(wish, argv[i] + strlen("--trim="));
        else if (wish->trims && !wish->has_size && argv[i][0] != '-')
            status = take_size(wish, argv[i]);
        else
            status = command_refuse_argument("cache", argv[i]);
    }
    return status;
}

static int ask_node(struct view *view, bool recounts, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    struct wire_out out = control_begin(&request, CONTROL_CACHE);
    wire_put_bool(&out, "recount", recounts);
    int status = control_call(buf_span(&request), &bytes, &reply, err);
    if (!status) {
        const wire_value *root = &reply.root;
        *view = (struct view){.cap = wire_uint(root, "cap"),
                              .counts = {wire_uint(root, "here"), wire_uint(root, "peers"),
                                         wire_uint(root, "misses")},
                              .is_from_node = true};
        if (!wire_text(root, "folder", view->local_dir, sizeof view->local_dir))
            status = err_set(err, "the node's answer names no directory");
        wire_doc_free(&reply);
    }
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

static int read_settings(struct view *view, struct err *err)
{
    struct dirs dirs;
    struct config config = {0};
    if (dirs_find_local(&dirs, err))
        return -1;
    text_copy(view->local_dir, sizeof view->local_dir, dirs.local);
    char *user_path = config_user_path();
    int status = config_load(&config, user_path, CONFIG_ADMIN_PATH, err);
    view->cap = config.now.cache_mb * (uint64_t)MIB;
    config_free(&config);
    free(user_path);
    return status;
}

/* Anyone can take a name in /var/tmp first, and nothing is to be deleted on their say. */
static int check_dir(const char *path, struct err *err)
{
    int fd = dirs_open_private(path, err);
    if (fd < 0)
        return err->number == ENOENT ? 0 : -1;
    close(fd);
    return 0;
}

static int find_cache(struct view *view, struct err *err)
{
    if (crypto_start(err) ||
        (ask_node(view, false, err) && (err->number != ENOENT || read_settings(view, err))))
        return -1;
    return check_dir(view->local_dir, err);
}

static void print_json(const char *dir, const struct view *view, struct vault_usage usage)
{
    struct buf quoted = {0};
    text_append_json(&quoted, dir);
    printf("{\"directory\": %s, \"bytes\": %" PRIu64 ", \"cap_bytes\": %" PRIu64
           ", \"entries\": %" PRIu64 ", \"hits_here\": %" PRIu64 ", \"hits_on_peers\": %" PRIu64
           ", \"misses\": %" PRIu64 "}\n",
           buf_text(&quoted), usage.bytes, view->cap, usage.entries, view->counts.hits_here,
           view->counts.hits_on_peers, view->counts.misses);
    buf_free(&quoted);
}

static const char *show_bytes(uint64_t bytes, char out[UNITS_TEXT_SIZE])
{
    bool is_large = bytes >= GIB;
    text_format(out, UNITS_TEXT_SIZE, "%.1f %s", (double)bytes / (double)(is_large ? GIB : MIB),
                is_large ? "GiB" : "MiB");
    return out;
}

static void print_table(const char *dir, const struct view *view, struct vault_usage usage)
{
    char size[UNITS_TEXT_SIZE], cap[UNITS_TEXT_SIZE];
    printf("directory         %s\n", dir);
    printf("size           %s of %s\n", show_bytes(usage.bytes, size), show_bytes(view->cap, cap));
    printf("entries        %" PRIu64 "\n", usage.entries);
    printf("hits here      %" PRIu64 "\n", view->counts.hits_here);
    printf("hits on peers  %" PRIu64 "\n", view->counts.hits_on_peers);
    printf("misses         %" PRIu64 "\n", view->counts.misses);
}

int command_cache(int argc, char **argv)
{
    struct wish wish = {0};
    struct view view = {0};
    struct err err;
    int status = read_wish(&wish, argc, argv);
    if (status)
        return status;
    if (find_cache(&view, &err))
        return command_complain(EXIT_FAILURE, "%s", err.text);
    uint64_t most = wish.has_size ? wish.size_mb * (uint64_t)MIB : view.cap;
    struct vault *vault = vault_open(view.local_dir, UINT64_MAX);
    struct vault_usage usage = vault_trim(vault, wish.trims ? most : UINT64_MAX);
    if (!view.is_from_node)
        view.counts = vault_read_counts(vault);
    else if (wish.trims)
        ask_node(&view, true, NULL);
    (wish.as_json ? print_json : print_table)(vault_dir(vault), &view, usage);
    if (wish.trims && usage.bytes > most)
        status = command_complain(EXIT_FAILURE, "some files in %s could not be removed",
                                  vault_dir(vault));
    vault_close(vault);
    return status;
}
