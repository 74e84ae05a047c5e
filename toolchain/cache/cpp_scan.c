#include "toolchain/cache/cpp_scan.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/limits.h"
#include "toolchain/cache/clang_macros.h"

struct cpp_pass {
    struct cpp_scan *scan;
    struct basedir *basedir;
    struct hasher hasher;
    const char *pending; /* the start of what is not yet hashed */
    bool is_in_system_header;
};

struct cpp_line {
    const char *start, *end; /* without the newline */
};

/* Those that spell out types. */
static const char *const function_names[] = {"__PRETTY_FUNCTION__", "__builtin_FUNCTION",
                                             "__builtin_source_location"};

static bool is_name_byte(unsigned char byte)
{
    return (unsigned)((byte | 0x20) - 'a') < 26 || (unsigned)(byte - '0') < 10 || byte == '_';
}

size_t cpp_scan_name_length(const char *text, size_t size)
{
    size_t length = 0;
    while (length < size && is_name_byte((unsigned char)text[length]))
        length++;
    return length;
}

static uint64_t length_bit(size_t length)
{
    return (uint64_t)1 << MIN_OF(length, 63);
}

static void expect(struct cpp_scan *scan, struct span name)
{
    scan->lengths_by_initial[name.data[0]] |= length_bit(name.size);
}

void cpp_scan_watch(struct cpp_scan *scan, struct span name)
{
    expect(scan, name);
    hashmap_put(&scan->unseen, name, scan);
}

void cpp_scan_free(struct cpp_scan *scan)
{
    hashmap_free(&scan->unseen, NULL);
}

static struct span span_between(const char *start, const char *end)
{
    return span_of(start, (size_t)(end - start));
}

static bool begins(struct cpp_line line, const char *text)
{
    size_t length = strlen(text);
    return (size_t)(line.end - line.start) >= length && !memcmp(line.start, text, length);
}

static bool is_directive(struct span name, const char *directive)
{
    return name.size == strlen(directive) &&
           !strncasecmp((const char *)name.data, directive, name.size);
}

/* glibc's assert passes the name on as it is, so that it shows in the object. */
static bool ends_assertion(struct cpp_line line, const char *name, size_t length)
{
    static const char lead[] = "__extension__ ";
    size_t before = (size_t)(name - line.start);
    return before >= strlen(lead) && !memcmp(name - strlen(lead), lead, strlen(lead)) &&
           begins((struct cpp_line){name + length, line.end}, "))") &&
           span_holds(span_between(line.start, name), "__assert_fail (");
}

static void take_name(struct cpp_scan *scan, struct cpp_line line, const char *start, size_t length)
{
    struct span name = span_of(start, length);
    hashmap_remove(&scan->unseen, name);
    /* The assembler searches -I too. In C its directives may be put together from strings. */
    bool follows_dot = start > line.start && (start[-1] == '.' || start[-1] == '"');
    if (is_directive(name, "incbin") || (follows_dot && is_directive(name, "include")))
        scan->hides_inputs = true;
    for (size_t i = 0; i < COUNT_OF(function_names); i++)
        if (span_equal(name, span_of_text(function_names[i])) && !begins(line, "#define ") &&
            !ends_assertion(line, start, length))
            scan->uses_function_names = true;
}

static void take_text(struct cpp_pass *pass, struct cpp_line line)
{
    struct cpp_scan *scan = pass->scan;
    for (const char *at = line.start; at < line.end; at++) {
        size_t length = cpp_scan_name_length(at, (size_t)(line.end - at));
        if (length && (scan->lengths_by_initial[(unsigned char)*at] & length_bit(length)))
            take_name(scan, line, at, length);
        if (length)
            at += length - 1;
    }
}

/* With the last two, gcc's built-in macros change in a compile and under -E at different times.
 * System headers restore them, and test only reserved names meanwhile. */
static void take_pragma(struct cpp_pass *pass, struct cpp_line line)
{
    if (begins(line, "#pragma GCC pch_preprocess") ||
        (!pass->is_in_system_header && pass->basedir->params->family == COMPILER_GCC &&
         (begins(line, "#pragma GCC target") || begins(line, "#pragma GCC optimize"))))
        pass->scan->hides_inputs = true;
    if (pass->basedir->params->family == COMPILER_CLANG && begins(line, "#pragma"))
        pass->scan->hides_macros |= clang_macros_are_hidden_by(span_between(line.start, line.end));
}

/* Hashes what is pending up to `end`. The root may be nowhere in it. */
static void flush(struct cpp_pass *pass, const char *end)
{
    struct span text = span_between(pass->pending, end);
    pass->basedir->is_tied |= span_holds(text, pass->basedir->params->root);
    hasher_add_field(&pass->hasher, text);
    pass->pending = end;
}

static void take_path(struct cpp_pass *pass, const char *start, const char *end)
{
    char path[LIMIT_PATH];
    size_t length = (size_t)(end - start);
    if (!length || *start != '/' || length >= sizeof path)
        return;
    memcpy(path, start, length);
    path[length] = '\0';
    if (basedir_judge_path(pass->basedir, path)) {
        flush(pass, start);
        pass->pending += strlen(pass->basedir->params->root);
    }
}

/* # NUMBER "PATH" FLAGS */
static bool take_marker(struct cpp_pass *pass, struct cpp_line line)
{
    if (!begins(line, "# "))
        return false;
    const char *digits = line.start + 2, *at = digits;
    while (at < line.end && *at >= '0' && *at <= '9')
        at++;
    if (at == digits || !begins((struct cpp_line){at, line.end}, " \""))
        return false;
    const char *path = at + 2, *quote = memrchr(path, '"', (size_t)(line.end - path));
    if (!quote)
        return false;
    pass->is_in_system_header = memchr(quote, '3', (size_t)(line.end - quote)) != NULL;
    bool named_root = pass->basedir->names_root;
    take_path(pass, path, quote);
    /* With -g gcc gives its working directory in this form, and only debug information has it. */
    if (quote - path > 2 && quote[-1] == '/' && quote[-2] == '/')
        pass->basedir->names_root = named_root;
    return true;
}

/* Where its lines are broken depends on the root's length, so only the words count. */
static void take_rule(struct cpp_pass *pass, const char *at, const char *end)
{
    flush(pass, at);
    key_hash_number(&pass->hasher, UINT64_MAX);
    for (const char *stop; at < end; at = stop + (stop < end)) {
        for (stop = at; stop < end && *stop != ' ' && *stop != '\n';)
            stop++;
        if (stop == at || (stop == at + 1 && *at == '\\'))
            continue;
        pass->pending = at;
        take_path(pass, at, stop);
        flush(pass, stop);
        key_hash_number(&pass->hasher, UINT64_MAX);
    }
    pass->pending = end;
}

/* The last line that does not go on from the one before it. */
static const char *find_rule(const char *start, const char *end)
{
    const char *at = end - (end > start);
    while ((at = memrchr(start, '\n', (size_t)(at - start))) && at > start && at[-1] == '\\')
        continue;
    return at && begins((struct cpp_line){at + 1, end}, CPP_SCAN_TARGET ":") ? at + 1 : NULL;
}

static void take_lines(struct cpp_pass *pass, const char *at, const char *end)
{
    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        struct cpp_line line = {at, newline ? newline : end};
        if (*at == '#')
            take_pragma(pass, line);
        if (*at != '#' || !take_marker(pass, line))
            take_text(pass, line);
        at = newline ? newline + 1 : end;
    }
}

/* With -dD clang first repeats its own macros and the command's. The key has those that count. */
static const char *skip_predefined(const struct basedir *basedir, const char *start,
                                   const char *end)
{
    static const char last[] = "\n# 1 \"<built-in>\" 2\n";
    if (basedir->params->family != COMPILER_CLANG)
        return start;
    const char *found = memmem(start, (size_t)(end - start), last, strlen(last));
    return found ? found + strlen(last) : start;
}

void cpp_scan_run(struct cpp_scan *scan, struct basedir *basedir, struct span text)
{
    static const char *const directives[] = {"incbin", "Incbin", "include", "Include"};
    for (size_t i = 0; i < COUNT_OF(directives); i++)
        expect(scan, span_of_text(directives[i]));
    for (size_t i = 0; i < COUNT_OF(function_names); i++)
        expect(scan, span_of_text(function_names[i]));

    const char *end = (const char *)text.data + text.size, *rule = NULL;
    const char *start = skip_predefined(basedir, (const char *)text.data, end);
    struct cpp_pass pass = {.scan = scan, .basedir = basedir, .pending = start};
    hasher_start(&pass.hasher);
    if (cpp_scan_has_rule(basedir) && !(rule = find_rule(start, end)))
        scan->hides_inputs = true;
    take_lines(&pass, start, rule ? rule : end);
    if (rule)
        take_rule(&pass, rule, end);
    flush(&pass, end);
    scan->digest = hasher_finish(&pass.hasher);
}

bool cpp_scan_has_rule(const struct basedir *basedir)
{
    const struct cache_args *args = &basedir->args;
    return basedir->params->family == COMPILER_CLANG &&
           (args_have(args, ARG_DEPENDENCIES, NULL) || args_have(args, ARG_DEPENDENCY_FILE, NULL));
}
