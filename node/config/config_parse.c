#include "node/config/config_parse.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"

struct config_parser {
    struct config_layer layer;
    const char *path;
    unsigned line;
    bool may_set_rules;
};

int config_layer_add(struct config_layer *layer, const struct setting *setting, const char *value,
                     unsigned line, struct err *err)
{
    struct settings trial = {0};
    int status = settings_set(&trial, setting, value, err);
    settings_free(&trial);
    if (!status)
        VEC_PUSH(layer->entries, ((struct config_entry){setting, mem_copy_text(value), line}));
    return status;
}

const struct config_entry *config_layer_find(const struct config_layer *layer,
                                             const struct setting *setting)
{
    for (size_t i = layer->entries.count; i--;)
        if (layer->entries.items[i].setting == setting)
            return &layer->entries.items[i];
    return NULL;
}

void config_layer_apply(const struct config_layer *layer, const struct setting *setting,
                        struct settings *to)
{
    for (size_t i = 0; i < layer->entries.count; i++)
        if (layer->entries.items[i].setting == setting)
            settings_set(to, setting, layer->entries.items[i].value, NULL);
}

void config_layer_free(struct config_layer *layer)
{
    for (size_t i = 0; i < layer->entries.count; i++)
        free(layer->entries.items[i].value);
    free(layer->entries.items);
    strings_free(&layer->templates);
    *layer = (struct config_layer){0};
}

/* A file */

/* Line ends, marks and look-alikes, as editors on any system save them. */
static const struct {
    const char *from, *to;
} replacements[] = {
    {"\r\r\n", "\n"}, {"\r\n", "\n"},   {"\r", "\n"},     {"\t", " "},     {"\f", " "},
    {"\x1a", ""},     {"\uFEFF", ""},   {"\u200B", ""},   {"\u00A0", " "}, {"\u202F", " "},
    {"\u3000", " "},  {"\u201C", "\""}, {"\u201D", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
};

/* Returns how many bytes it took. */
static size_t append_next(const uint8_t *at, size_t left, struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(replacements); i++) {
        size_t length = strlen(replacements[i].from);
        if (length <= left && !memcmp(at, replacements[i].from, length)) {
            buf_printf(out, "%s", replacements[i].to);
            return length;
        }
    }
    buf_append(out, at, 1);
    return 1;
}

/* After a failure, `out` has the text before the damage. */
static int decode_utf16(struct span bytes, struct buf *out, struct err *err)
{
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)decoder == -1)
        return err_system(err, "this system cannot read UTF-16, so save the file as UTF-8");
    size_t unread = bytes.size, space = 2 * bytes.size;
    char *from = (char *)bytes.data, *to = (char *)buf_reserve(out, space);
    iconv(decoder, &from, &unread, &to, &space);
    iconv_close(decoder);
    out->size = (size_t)(to - (char *)out->data);
    return unread ? err_set(err, "the UTF-16 text is damaged or cut short; save it as UTF-8") : 0;
}

/* Gives UTF-8 with the replacements made. Bytes that are not UTF-8 pass unchanged. */
static int decode(struct span bytes, struct buf *out, struct err *err)
{
    struct buf utf8 = {0};
    int status = 0;
    if (bytes.size >= 2 &&
        (!memcmp(bytes.data, "\xff\xfe", 2) || !memcmp(bytes.data, "\xfe\xff", 2))) {
        status = decode_utf16(bytes, &utf8, err);
        bytes = buf_span(&utf8);
    }
    for (size_t at = 0; at < bytes.size;)
        at += append_next(bytes.data + at, bytes.size - at, out);
    buf_free(&utf8);
    return status;
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    return text;
}

/* Takes "KEY =", "KEY:" or "KEY " off the front of the line, and gives the key's usual spelling. */
static char *take_key(char *line, char *key, size_t capacity)
{
    line += strspn(line, "-");
    size_t length = strcspn(line, " =:#;"), to_sign = strcspn(line, "=#;");
    char *rest = line + length + strspn(line + length, " ");
    /* "idle after = 5" */
    if (line[to_sign] == '=' && isalpha((unsigned char)*rest) &&
        !settings_find(span_of(line, length))) {
        rest = line + to_sign;
        for (length = to_sign; length && line[length - 1] == ' ';)
            length--;
    }
    text_format(key, capacity, "%.*s", (int)length, line);
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' || *at == ' ' ? '-' : tolower((unsigned char)*at));
    return rest;
}

/* The value without its quotes and its comment, or NULL. */
static char *take_value(char *text, bool semicolon_is_text, struct err *err)
{
    text = trim(text);
    if (*text == '"' || *text == '\'') {
        char *end = strchr(text + 1, *text), *after = end ? trim(end + 1) : NULL;
        if (!end || (*after && *after != '#' && *after != ';')) {
            err_set(err, "%s", end ? "text follows the closing quote" : "a quote is not closed");
            return NULL;
        }
        *end = '\0';
        return trim(text + 1);
    }
    for (char *at = text; *at; at++) {
        if ((at == text || at[-1] == ' ') && (*at == '#' || (*at == ';' && !semicolon_is_text))) {
            *at = '\0';
            break;
        }
    }
    return trim(text);
}

static int check_version(const char *value, struct err *err)
{
    char *end;
    if (strtoul(value, &end, 10) == CONFIG_FILE_VERSION && !*end)
        return 0;
    return err_set(err, "this release reads version %d of the format, not '%s'",
                   CONFIG_FILE_VERSION, value);
}

static int refuse_key(const char *key, struct err *err)
{
    const char *suggestion = settings_suggest(key);
    if (!key[0])
        return err_set(err, "expected KEY = VALUE");
    if (!strcmp(key, "system") || !strcmp(key, "guest") || !strcmp(key, "check"))
        return err_set(err, "--%s is for the command line only", key);
    if (suggestion)
        return err_set(err, "unknown key '%s'; did you mean %s?", key, suggestion);
    return err_set(err, "unknown key '%s'; `mesh up --check` lists the keys", key);
}

/* A relative path starts at the file's directory. The caller frees the result. */
static char *locate(const struct config_parser *parser, const char *value)
{
    const char *home = getenv("HOME");
    if (home && text_starts_with(value, "~/"))
        return path_join(home, value + 2);
    char *dir = path_parent(parser->path), *path = path_join(dir, value);
    free(dir);
    return path;
}

static int add_value(struct config_parser *parser, const struct setting *setting, const char *value,
                     struct err *err)
{
    if (setting->traits & SETTING_RULE && !parser->may_set_rules)
        return err_set(err, "only the administrator's file may set %s", setting->key);
    if (!value[0])
        return err_set(err, "%s needs a value: %s = %s", setting->key, setting->key,
                       setting->value_name ? setting->value_name : "yes");
    char *path = setting->traits & SETTING_PATH ? locate(parser, value) : NULL;
    int status = config_layer_add(&parser->layer, setting, path ? path : value, parser->line, err);
    free(path);
    return status ? err_wrap(err, "%s", setting->key) : 0;
}

/* The rest of the line is a shell command, whose quotes and comments are the shell's. */
static int add_template(struct config_parser *parser, const char *key, char *rest, struct err *err)
{
    const char *name = strchr(key, '.') + 1, *verb = strrchr(name, '.');
    if (!verb || verb == name || text_starts_with(name, "ssh.") ||
        (strcmp(verb, ".submit") != 0 && strcmp(verb, ".cancel") != 0 &&
         strcmp(verb, ".status") != 0))
        return err_set(
            err, "unknown key '%s'; a scheduler has explore.NAME.submit, .cancel and .status", key);
    const char *command = trim(rest + (*rest == '=' || *rest == ':'));
    if (!command[0])
        return err_set(err, "%s needs a value: %s = COMMAND", key, key);
    strings_adopt(&parser->layer.templates, mem_format("%s=%s", name, command));
    return 0;
}

static int parse_line(struct config_parser *parser, char *line, struct err *err)
{
    char key[64];
    line = trim(line);
    if (!*line || *line == '#' || *line == ';' || !strcasecmp(line, "[mesh]"))
        return 0;
    char *rest = take_key(line, key, sizeof key);
    if (text_starts_with(key, "explore."))
        return add_template(parser, key, rest, err);
    const struct setting *setting = settings_find(span_of_text(key));
    if (!setting && strcmp(key, "version") != 0)
        return refuse_key(key, err);
    bool has_sign = *rest == '=' || *rest == ':';
    const char *value = take_value(rest + has_sign, !strcmp(key, "hours"), err);
    if (!value)
        return err_wrap(err, "%s", key);
    if (!setting)
        return check_version(value, err);
    bool is_bare_switch = !setting->value_name && !has_sign && !value[0];
    return add_value(parser, setting, is_bare_switch ? "yes" : value, err);
}

int config_parse(struct config_layer *layer, struct span bytes, const char *path,
                 bool may_set_rules, struct err *err)
{
    struct config_parser parser = {.path = path, .may_set_rules = may_set_rules};
    struct buf text = {0};
    int status = decode(bytes, &text, err);
    char *line = buf_text(&text), *end = line + text.size;
    /* If it could not be decoded, the error is in the last line that was. */
    for (const char *at = line; status && at <= end; at++)
        parser.line += at == end || *at == '\n';
    while (!status && line < end) {
        char *stop = line + strcspn(line, "\n");
        bool has_nul = stop < end && !*stop;
        *stop = '\0';
        parser.line++;
        if (has_nul)
            status = err_set(
                err, "this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8");
        else
            status = parse_line(&parser, line, err);
        line = stop + 1;
    }
    buf_free(&text);
    config_layer_free(status ? &parser.layer : layer);
    if (status)
        return err_wrap(err, "%s:%u", path, parser.line);
    *layer = parser.layer;
    return 0;
}

int config_parse_file(struct config_layer *layer, const char *path, bool may_set_rules,
                      struct err *err)
{
    struct stat about;
    if (lstat(path, &about) && (errno == ENOENT || errno == ENOTDIR)) {
        config_layer_free(layer);
        return 0;
    }
    if (stat(path, &about))
        return err_system(err, "%s", path);
    if (!S_ISREG(about.st_mode))
        return err_set(err, "%s is not a regular file", path);
    struct buf bytes = {0};
    int status = file_read(path, LIMIT_SETTINGS_FILE, &bytes, err);
    if (!status)
        status = config_parse(layer, buf_span(&bytes), path, may_set_rules, err);
    buf_free(&bytes);
    return status;
}
