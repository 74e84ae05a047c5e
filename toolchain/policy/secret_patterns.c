#include "toolchain/policy/secret_patterns.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/str.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdefABCDEF"
#define ALPHANUMERIC HEX "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ"
#define BASE64 ALPHANUMERIC "+/_-" /* the URL-safe kind too */
#define BLANKS_AND_QUOTES " \t\r\n\"'`"
#define PUNCTUATION ":;,&?=#@|(){}[]<>\\"

/* The shortest runs that count as random. Below these, CamelCase and version strings would. */
#define SHORTEST_HEX 32
#define SHORTEST_BASE64 32
#define SHORTEST_ALPHANUMERIC 24
#define SHORTEST_UNDER_KEY_NAME 8
#define UUID_LENGTH 36
#define LONGEST_COUNT 3

/* What a name says of its value. */
enum secret_hint {
    HINT_NONE,
    HINT_IDENTIFIER, /* hex is a commit, a checksum or an id */
    HINT_KEY,        /* a credential or a sort key: a short random value is enough */
    HINT_PASSWORD,   /* any word may be one, so only a switch, a number or a path is not */
    HINT_ALWAYS,
};

/* Looked for in "_NAME_", with '_' for all that is no letter or digit. The first match counts. */
static const struct {
    enum secret_hint hint;
    const char *parts;
} names[] = {
    {HINT_ALWAYS, "PASSW SECRET TOKEN"},
    {HINT_PASSWORD, "PASSPHRASE PASSCODE PASS_ _PWD_ _PW_ APIKEY API_KEY_ _API_HASH_ ACCESS_KEY_ "
                    "PRIVATE_KEY_ LICENSE_KEY_ MASTER_KEY_ ENCRYPTION_KEY_ SIGNING_KEY_ "
                    "_AUTH_KEY_ _AUTHORIZATION_ _CREDENTIAL_ _CREDENTIALS_ _CREDS_ _BEARER_"},
    {HINT_KEY, "KEY_ KEYS_ AUTH_ COOKIE _PRIVATE_ WEBHOOK _PAT_ _DSN_ _JWT_ _SALT_"},
    {HINT_IDENTIFIER, "COMMIT _SHA_ _SHA1 _SHA256 _SHA512 _MD5 HASH_ _REV_ _REVISION_ _REF_ _HEAD_ "
                      "_TAG_ _VERSION_ _DIGEST_ _CHECKSUM_ _FINGERPRINT_ _ID_ UUID_ GUID_ "
                      "_INSTANCE_ _TRACEPARENT_ _ATUIN_SESSION_"},
};

/* These hold one of those parts by chance. */
static const char *const innocent_parts[] = {"BYPASS", "COMPASS", "ASKPASS", "_MESH_PASS_"};

/* How services start their tokens, and how much must follow to rule out other words. */
static const struct {
    const char *text;
    size_t least_rest;
} prefixes[] = {
    {"sk-proj-", 1},  {"sk-ant-", 1},  {"sk-svcacct-", 1}, {"sk-or-", 8},
    {"sk_live_", 1},  {"sk_test_", 8}, {"rk_live_", 1},    {"whsec_", 1},
    {"ghp_", 1},      {"gho_", 1},     {"ghs_", 1},        {"ghu_", 1},
    {"ghr_", 1},      {"glpat-", 1},   {"github_pat_", 1}, {"xoxb-", 1},
    {"xoxp-", 1},     {"xoxa-", 1},    {"xapp-1-", 1},     {"AKIA", 16},
    {"ASIA", 16},     {"AIza", 35},    {"ya29.", 16},      {"pypi-AgE", 1},
    {"dckr_pat_", 1}, {"hvs.", 20},    {"Bearer ", 6},     {"eyJ", 12} /* a JWT: '{"' in base64 */,
};

static const char *const markers[] = {"-----BEGIN ", "AGE-SECRET-KEY-", "://hooks.", "/webhooks/",
                                      ".webhook.office.com/"};

static bool holds_any(const char *name, const char *parts)
{
    for (size_t length; *parts; parts += length + (parts[length] == ' ')) {
        length = strcspn(parts, " ");
        if (memmem(name, strlen(name), parts, length))
            return true;
    }
    return false;
}

static enum secret_hint hint_of(const char *text, size_t length)
{
    char *name = mem_format("_%.*s_", (int)length, text);
    for (char *at = name; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
    enum secret_hint hint = holds_any(name, names[0].parts) ? names[0].hint : HINT_NONE;
    for (size_t i = 0; i < COUNT_OF(innocent_parts); i++)
        for (char *at; (at = strstr(name, innocent_parts[i]));)
            memset(at, '_', strlen(innocent_parts[i]));
    for (size_t i = 1; hint == HINT_NONE && i < COUNT_OF(names); i++)
        if (holds_any(name, names[i].parts))
            hint = names[i].hint;
    free(name);
    return hint;
}

/* Random text */

/* Random text goes from letters to digits or to capitals at about four places in ten, and words
 * at fewer than two. */
static bool changes_often(const char *text, size_t length)
{
    size_t changes = 0;
    for (size_t i = 1; i < length; i++) {
        unsigned char before = (unsigned char)text[i - 1], now = (unsigned char)text[i];
        if (isalnum(before) && isalnum(now))
            changes += !isdigit(before) != !isdigit(now) || (islower(before) && isupper(now));
    }
    return changes > 1 && changes * 5 >= length;
}

/* A path or a hyphenated name has the same alphabet, but more separators and fewer capitals. */
static bool is_random_base64(const char *word)
{
    size_t length = strlen(word), capitals = 0, separators = 0;
    if (length < SHORTEST_BASE64 || strspn(word, BASE64) != length || strspn(word, HEX) == length)
        return false;
    for (const char *at = word; *at; at++) {
        capitals += isupper((unsigned char)*at) != 0;
        separators += !isalnum((unsigned char)*at);
    }
    return capitals * 5 >= length && separators * 7 <= length && changes_often(word, length);
}

static bool holds_random_run(const char *word, enum secret_hint hint)
{
    size_t shortest = hint >= HINT_KEY ? SHORTEST_UNDER_KEY_NAME : SHORTEST_ALPHANUMERIC;
    for (size_t length; *(word += strcspn(word, ALPHANUMERIC)); word += length) {
        length = strspn(word, ALPHANUMERIC);
        size_t base = text_starts_with(word, "0x") ? 2 : 0;
        bool is_hex = base + strspn(word + base, HEX) == length;
        if (is_hex && (hint == HINT_IDENTIFIER || strspn(word, DIGITS) == length))
            continue;
        if ((is_hex && length >= SHORTEST_HEX) ||
            (length >= shortest && changes_often(word, length)))
            return true;
    }
    return false;
}

static bool holds_uuid(const char *word)
{
    static const char shape[UUID_LENGTH + 1] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (; *word; word++) {
        size_t i = 0;
        while (shape[i] && (shape[i] == '-' ? word[i] == '-' : isxdigit((unsigned char)word[i])))
            i++;
        if (!shape[i])
            return true;
    }
    return false;
}

/* Package stores and temporary directories put random names in paths. In a URL, such a part or a
 * UUID is often all that a server asks for. */
static bool is_random_word(const char *word, enum secret_hint hint, bool is_in_url)
{
    if (is_random_base64(word))
        return true;
    if (!is_in_url && strchr(word, '/'))
        return false;
    return holds_random_run(word, hint) ||
           ((hint >= HINT_KEY || (is_in_url && hint == HINT_NONE)) && holds_uuid(word));
}

/* Cuts `field` up. A word may be labelled by the one before it, as in guid=... or sha256:... */
static bool is_random_field(char *field, enum secret_hint hint)
{
    bool is_url = strstr(field, "://") && !strstr(field, "file://");
    for (const char *label = "", *word; (word = strsep(&field, PUNCTUATION)); label = word) {
        if (strlen(word) < SHORTEST_UNDER_KEY_NAME)
            continue;
        enum secret_hint own = strchr(label, '/') ? HINT_NONE : hint_of(label, strlen(label));
        if (is_random_word(word, MAX_OF(hint, own), is_url))
            return true;
    }
    return false;
}

static bool holds_random_text(const char *value, enum secret_hint hint)
{
    bool found = false;
    char *copy = mem_copy_text(value);
    for (char *rest = copy; !found && rest;)
        found = is_random_field(strsep(&rest, BLANKS_AND_QUOTES), hint);
    free(copy);
    return found;
}

/* Known forms */

static bool holds_known_token(const char *value)
{
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (strstr(value, markers[i]) && (markers[i][0] != '/' || strstr(value, "://")))
            return true;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        for (const char *at = value; (at = strstr(at, prefixes[i].text)); at++)
            if ((at == value || !strchr(BASE64, at[-1])) &&
                strspn(at + strlen(prefixes[i].text), BASE64) >= prefixes[i].least_rest)
                return true;
    }
    return false;
}

/* user:password@, with or without a scheme before it. A list of paths has slashes in between. */
static bool holds_login(const char *value)
{
    for (const char *at = value; (at = strchr(at, ':')); at++) {
        size_t length = strcspn(at + 1, "@/: \t\n");
        bool is_address = at - value >= 6 && text_starts_with(at - 6, "mailto");
        if (length && at[1 + length] == '@' && !is_address &&
            !text_starts_with(at + 1 + length, "@sha256:"))
            return true;
    }
    return false;
}

/* Passwords */

static bool is_switch_or_number(const char *value, size_t length)
{
    static const char *const switches[] = {"true", "false", "yes", "no", "on", "off", "none"};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (length == strlen(switches[i]) && !strncasecmp(value, switches[i], length))
            return true;
    size_t whole = strspn(value, DIGITS);
    size_t fraction = value[whole] == '.' ? 1 + strspn(value + whole + 1, DIGITS) : 0;
    return whole <= LONGEST_COUNT && whole + fraction == length;
}

static bool is_path(const char *value, size_t length)
{
    return text_starts_with(value, "~/") || text_starts_with(value, "./") ||
           text_starts_with(value, "../") ||
           (length > 1 && value[0] == '/' && memchr(value + 1, '/', length - 1));
}

static bool may_be_password(const char *value, size_t length)
{
    return length && !is_switch_or_number(value, length) && !is_path(value, length);
}

/* Where the value starts in name=value, "name": "value" or --name value; else NULL. */
static const char *value_of_setting(const char *name, const char *end)
{
    if (end[0] == '=' || (end[0] == ' ' && text_starts_with(name, "--") && end[1] != '-'))
        return end + 1 + strspn(end + 1, "\"'");
    return text_starts_with(end, "\":") ? end + 2 + strspn(end + 2, " \"") : NULL;
}

/* Such as MAKEFLAGS after `make TOKEN=x`, or a connection string. */
static bool holds_password_setting(const char *text)
{
    for (size_t length; *(text += strcspn(text, ALPHANUMERIC "_-")); text += length) {
        length = strspn(text, ALPHANUMERIC "_-");
        const char *value = value_of_setting(text, text + length);
        if (value && may_be_password(value, strcspn(value, BLANKS_AND_QUOTES ":;,&}")) &&
            hint_of(text, length) >= HINT_PASSWORD)
            return true;
    }
    return false;
}

bool secret_in_variable(const char *entry)
{
    size_t length = strcspn(entry, "=");
    /* cargo copies these from Cargo.toml. */
    if (!entry[length] || !entry[length + 1] || text_starts_with(entry, "CARGO_PKG_"))
        return false;
    const char *value = entry + length + 1;
    /* The shell's own, which a password's abbreviation only resembles. */
    enum secret_hint hint = text_starts_with(entry, "PWD=") ? HINT_NONE : hint_of(entry, length);
    return hint == HINT_ALWAYS ||
           (hint == HINT_PASSWORD && may_be_password(value, strlen(value))) ||
           holds_known_token(value) || holds_password_setting(value) ||
           (holds_login(value) && !text_starts_with(entry, "LANGUAGE=") /* de:sr@latin */) ||
           holds_random_text(value, hint);
}
