#include "node/config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"

/* For the caller to free; NULL if there is no home directory. */
static char *find_user_file(void)
{
    const char *own = getenv("MESH_HOME"), *xdg = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    char here[LIMIT_PATH], *path = NULL;
    if (own && *own)
        path = path_join(own, CONFIG_FILE_NAME);
    else if (xdg && xdg[0] == '/')
        path = path_join(xdg, "mesh/" CONFIG_FILE_NAME);
    else if (home && *home)
        path = path_join(home, ".config/mesh/" CONFIG_FILE_NAME);
    if (!path || path[0] == '/' || !getcwd(here, sizeof here))
        return path;
    char *absolute = path_join(here, path);
    free(path);
    return absolute;
}

/* Merging */

static bool is_key(const struct setting *setting, const char *key)
{
    return !strcmp(setting->key, key);
}

static bool heeds(const struct config *config, int rank, const struct setting *setting)
{
    if (rank == CONFIG_FLAGS)
        return true;
    if (config->role == CONFIG_FOR_GUEST || config->role == CONFIG_FOR_REMOTE_NODE)
        return !(setting->traits & SETTING_MEMBERS);
    /* Whether it detaches is between the service and whatever runs it. */
    if (config->role == CONFIG_FOR_SYSTEM && is_key(setting, "foreground"))
        return false;
    return !(rank == CONFIG_USER && config->join_code && is_key(setting, "key-file"));
}

/* The highest source under `limit` that has the setting. */
static const struct config_source *find_source(const struct config *config,
                                               const struct setting *setting, int limit)
{
    for (int rank = limit; rank--;)
        if (heeds(config, rank, setting) &&
            config_layer_find(&config->sources[rank].layer, setting))
            return &config->sources[rank];
    return NULL;
}

const struct config_source *config_source_of(const struct config *config, const char *key)
{
    return find_source(config, settings_find(span_of_text(key)), CONFIG_RANKS);
}

static void merge(const struct config *config, int limit, struct settings *out)
{
    settings_init(out);
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        const struct config_source *source = find_source(config, setting, limit);
        if (source)
            config_layer_apply(&source->layer, setting, out);
    }
}

static bool differ(const struct settings *a, const struct settings *b,
                   const struct setting *setting)
{
    char *first = settings_show(a, setting), *second = settings_show(b, setting);
    bool is_different = strcmp(first, second) != 0;
    free(first);
    free(second);
    return is_different;
}

static void note_overrides(const struct config *config, struct buf *note)
{
    struct settings wanted;
    merge(config, CONFIG_ADMIN, &wanted);
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        if (!find_source(config, setting, CONFIG_ADMIN) || !differ(&wanted, &config->now, setting))
            continue;
        char *value = settings_show(&config->now, setting);
        if (!note->size)
            buf_printf(note, "%s overrides your settings:",
                       find_source(config, setting, CONFIG_RANKS)->path);
        else
            buf_printf(note, ",");
        buf_printf(note, " %s = %s", setting->key, value);
        free(value);
    }
    settings_free(&wanted);
}

static void note_restart(const struct config *config, struct buf *note)
{
    size_t count = 0;
    struct settings wanted;
    merge(config, CONFIG_RANKS, &wanted);
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        settings_verify(&wanted, setting, NULL);
        if (setting->traits & SETTING_LIVE || !differ(&config->at_start, &wanted, setting))
            continue;
        if (!count++)
            buf_printf(note, "%srestart the node to apply: ", note->size ? "; " : "");
        buf_printf(note, "%s%s", count > 1 ? ", " : "", setting->key);
    }
    settings_free(&wanted);
}

static void update(struct config *config)
{
    struct buf note = {0};
    settings_free(&config->now);
    merge(config, CONFIG_RANKS, &config->now);
    note_overrides(config, &note);
    note_restart(config, &note);
    text_copy(config->note, sizeof config->note, buf_text(&note));
    buf_free(&note);
}

/* Reading */

static struct config_stamp stamp_of(const char *path)
{
    struct stat about;
    if (stat(path, &about))
        return (struct config_stamp){.error = errno};
    return (struct config_stamp){(int64_t)about.st_ino, about.st_size,
                                 clock_nanoseconds(about.st_ctim), 0};
}

static int read_source(struct config *config, int rank, struct err *err)
{
    struct config_source *source = &config->sources[rank];
    source->read = source->seen = stamp_of(source->path);
    int status = config_parse_file(&source->layer, source->path, rank == CONFIG_ADMIN, err);
    text_copy(source->error, sizeof source->error, status ? err->text : "");
    return status;
}

static int verify(struct config *config, struct err *err)
{
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        const struct config_source *source = find_source(config, setting, CONFIG_RANKS);
        if (!source)
            continue;
        if (config->join_code && is_key(setting, "key-file"))
            err_set(err, "this and the join code each name a mesh; give only one");
        else if (!settings_verify(&config->at_start, setting, err))
            continue;
        if (!source->path)
            return err_wrap(err, "--%s", setting->key);
        return err_wrap(err, "%s:%u: %s", source->path,
                        config_layer_find(&source->layer, setting)->line, setting->key);
    }
    return 0;
}

int config_load(struct config *config, const char *user_path, const char *admin_path,
                struct err *err)
{
    const char *paths[CONFIG_RANKS] = {[CONFIG_USER] = user_path, [CONFIG_ADMIN] = admin_path};
    if (config->role == CONFIG_FOR_SYSTEM ||
        (user_path && admin_path && !strcmp(user_path, admin_path)))
        paths[CONFIG_USER] = NULL;
    for (int rank = 0; rank < CONFIG_RANKS; rank++)
        config->sources[rank].path = paths[rank] ? mem_copy_text(paths[rank]) : NULL;
    if (admin_path) {
        char *dir = path_parent(admin_path);
        config->sources[CONFIG_ROOM].path = path_join(dir, CONFIG_ROOM_NAME);
        free(dir);
    }
    for (int rank = 0; rank < CONFIG_RANKS; rank++)
        if (config->sources[rank].path && read_source(config, rank, err))
            return -1;
    merge(config, CONFIG_RANKS, &config->at_start);
    if (verify(config, err))
        return -1;
    update(config);
    return 0;
}

int config_load_standard(struct config *config, struct err *err)
{
    char *user_path = find_user_file();
    int status = config_load(config, user_path, CONFIG_ADMIN_PATH, err);
    free(user_path);
    return status;
}

/* Returns whether anything has changed. A read that the system refused may work next time. */
static bool read_again(struct config *config, int rank)
{
    struct config_source *source = &config->sources[rank];
    char before[LIMIT_REASON];
    struct err err;
    text_copy(before, sizeof before, source->error);
    if (!read_source(config, rank, &err))
        return true;
    if (err.number)
        source->read = (struct config_stamp){0};
    return strcmp(before, source->error) != 0;
}

/* An editor empties or moves a file before it writes it, and for that moment every rule would be
 * lifted. So a file is read only once it has looked the same twice. */
enum config_change config_refresh(struct config *config)
{
    bool has_changed = false, is_unsettled = false;
    for (int rank = 0; rank < CONFIG_RANKS; rank++) {
        struct config_source *source = &config->sources[rank];
        if (!source->path)
            continue;
        struct config_stamp stamp = stamp_of(source->path);
        if (memcmp(&stamp, &source->seen, sizeof stamp) != 0) {
            source->seen = stamp;
            is_unsettled = true;
        } else if (memcmp(&stamp, &source->read, sizeof stamp) != 0) {
            has_changed |= read_again(config, rank);
        }
    }
    if (!has_changed)
        return is_unsettled ? CONFIG_UNSETTLED : CONFIG_SAME;
    update(config);
    return CONFIG_CHANGED;
}

void config_free(struct config *config)
{
    for (int rank = 0; rank < CONFIG_RANKS; rank++) {
        config_layer_free(&config->sources[rank].layer);
        free(config->sources[rank].path);
    }
    free(config->join_code);
    settings_free(&config->at_start);
    settings_free(&config->now);
}

bool config_key_is_the_services(const struct config *config)
{
    const char *path = config->at_start.key_file;
    return config->role == CONFIG_FOR_USER && path &&
           config_source_of(config, "key-file") >= &config->sources[CONFIG_ADMIN] &&
           access(path, R_OK) && errno == EACCES;
}

const char *config_error(const struct config *config)
{
    for (int rank = CONFIG_RANKS; rank--;)
        if (config->sources[rank].error[0])
            return config->sources[rank].error;
    return "";
}

void config_print(const struct config *config, FILE *out)
{
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        const struct config_source *source = find_source(config, setting, CONFIG_RANKS);
        char *value = settings_show(&config->at_start, setting);
        const char *quote = strchr(value, '#') ? "\"" : "";
        char *line =
            mem_format("%s%s = %s%s%s", source ? "" : "# ", setting->key, quote, value, quote);
        const char *origin = source && source->path ? source->path : "flag";
        fprintf(out, "%-32s # %s\n", line, source ? origin : "default");
        free(line);
        free(value);
    }
}
