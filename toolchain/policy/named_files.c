#include "toolchain/policy/named_files.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/policy/language.h"
#include "toolchain/policy/realpath.h"

/* The node does nothing else meanwhile. */
#define MOST_BYTES (32 * MIB)
#define MOST_LOOKUPS 100000
#define MOST_DEPTH 200

/* Each is followed by a name in quotes or angle brackets, or after `#` by a macro. */
static const char directives[] = "include include_next import embed dependency __has_include "
                                 "__has_include_next __has_embed ";

struct name_macro {
    struct buf bodies; /* every definition so far, a line each */
    size_t expanded;   /* how much of them has been searched for names */
    char *used_in;     /* the directory where it first stood for a file's name, if it has */
    bool takes_name;   /* it holds .incbin */
};

struct name_scan {
    struct named_files *named;
    bool (*may_read)(const void *context, const char *path);
    const void *context;
    struct hashmap macros, searched;
    size_t bytes, lookups, depth;
    bool has_incbin_macros;
};

/* A place in a text. */
struct name_lexer {
    const char *at, *dir;
    int parentheses;
    bool is_naming; /* all that is left of the statement may be a name */
    bool is_in_asm; /* what is quoted within a string may be one */
};

static void scan_text(struct name_scan *scan, struct name_lexer lexer);
static void scan_fortran(struct name_scan *scan, const char *text, const char *dir);

static bool seems_text(int fd)
{
    char start[4 * KIB];
    ssize_t size = pread(fd, start, sizeof start, 0);
    return size > 0 && !memchr(start, '\0', (size_t)size);
}

static void scan_file(struct name_scan *scan, const char *real, const char *dir, size_t size)
{
    if (size > MOST_BYTES - scan->bytes || !scan->may_read(scan->context, real))
        return;
    int fd = open(real, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    struct buf text = {0};
    bool was_read = seems_text(fd) && !file_read_fd(fd, size, &text, NULL);
    scan->bytes += text.size;
    close(fd);
    if (was_read && scan->named->is_fortran)
        scan_fortran(scan, buf_text(&text), dir);
    else if (was_read)
        scan_text(scan, (struct name_lexer){.at = buf_text(&text), .dir = dir});
    buf_free(&text);
}

static void try_path(struct name_scan *scan, const char *dir, const char *name, bool is_scanned)
{
    struct named_files *named = scan->named;
    struct stat status;
    char *path = path_join(dir, name);
    if (scan->lookups++ < MOST_LOOKUPS && !stat(path, &status) && S_ISREG(status.st_mode)) {
        char *real = realpath_of(named->cwd, path), *beside = path_parent(path);
        if (!hashmap_put(&named->found, span_of_text(real), named) && is_scanned)
            scan_file(scan, real, beside, (size_t)status.st_size);
        free(beside);
        free(real);
    }
    free(path);
}

/* Every match counts, not only the first, for the sake of #include_next. */
static void follow(struct name_scan *scan, const char *dir, const char *start, const char *end)
{
    const struct named_files *named = scan->named;
    if (start == end || (size_t)(end - start) >= LIMIT_PATH || scan->lookups >= MOST_LOOKUPS)
        return;
    char *name = mem_copy_bytes(start, (size_t)(end - start));
    try_path(scan, dir, name, true);
    if (!hashmap_put(&scan->searched, span_of_text(name), scan)) {
        try_path(scan, named->cwd, name, true);
        for (size_t i = 0; i < named->dirs.count; i++)
            try_path(scan, named->dirs.items[i], name, true);
    }
    free(name);
}

static struct name_macro *macro_named(struct name_scan *scan, struct span name)
{
    struct name_macro *macro = hashmap_get(&scan->macros, name);
    if (!macro)
        hashmap_put(&scan->macros, name, macro = mem_new(sizeof *macro));
    return macro;
}

static void free_macro(void *macro)
{
    buf_free(&((struct name_macro *)macro)->bodies);
    free(((struct name_macro *)macro)->used_in);
    free(macro);
}

static void expand(struct name_scan *scan, struct name_macro *macro, const char *dir)
{
    if (!macro->used_in)
        macro->used_in = mem_copy_text(dir);
    /* The files that a body leads to may define the macro again. */
    while (macro->expanded < macro->bodies.size) {
        const char *rest = buf_text(&macro->bodies) + macro->expanded;
        size_t length = strcspn(rest, "\n");
        char *body = mem_copy_bytes(rest, length);
        macro->expanded += length + 1;
        scan_text(scan, (struct name_lexer){.at = body, .dir = dir, .is_naming = true});
        /* A header that is included again is not searched again. */
        if (strcmp(dir, macro->used_in) != 0)
            scan_text(scan,
                      (struct name_lexer){.at = body, .dir = macro->used_in, .is_naming = true});
        free(body);
    }
}

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

static const char *skip_word(const char *at)
{
    while (is_in_word(*at))
        at++;
    return at;
}

static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

/* `text` is NAME, perhaps parameters, and the body up to the end of its continued line. */
static void define(struct name_scan *scan, const char *text, const char *dir)
{
    const char *at = skip_word(text);
    struct name_macro *macro = macro_named(scan, span_of(text, (size_t)(at - text)));
    size_t start = macro->bodies.size;
    if (*at == '(')
        at += strcspn(at, ")\n");
    for (bool is_continued = true; is_continued;) {
        size_t length = strcspn(at, "\r\n");
        is_continued = length && at[length - 1] == '\\' && at[length];
        buf_append(&macro->bodies, at, length - is_continued);
        at += length;
        at += *at == '\r';
        at += *at == '\n';
    }
    buf_append(&macro->bodies, "\n", 1);
    if (strcasestr(buf_text(&macro->bodies) + start, "incbin"))
        macro->takes_name = scan->has_incbin_macros = true;
    if (macro->used_in)
        expand(scan, macro, dir);
}

static void start_naming(struct name_lexer *lexer)
{
    if (!lexer->is_naming)
        lexer->parentheses = 0;
    lexer->is_naming = true;
}

static void take_string(struct name_scan *scan, struct name_lexer *lexer)
{
    const char *start = lexer->at + 1, *end = start;
    while (*end && *end != '"' && *end != '\n')
        end += 1 + (*end == '\\' && end[1]);
    lexer->at = end + (*end == '"');
    if (span_holds(span_of(start, (size_t)(end - start)), ".incbin"))
        start_naming(lexer);
    if (lexer->is_naming)
        follow(scan, lexer->dir, start, end);
    const char *opened = NULL;
    for (const char *at = start; (lexer->is_naming || lexer->is_in_asm) && at < end; at++) {
        if (*at != '\\' || *++at != '"')
            continue;
        if (opened)
            follow(scan, lexer->dir, opened, at - 1);
        opened = opened ? NULL : at + 1;
    }
}

static void take_directive(struct name_scan *scan, struct name_lexer *lexer, bool takes_macro)
{
    const char *at = skip_blanks(lexer->at);
    if (takes_macro && *at == '(')
        at = skip_blanks(at + 1);
    if (*at == '"' || *at == '<') {
        const char *end = at + 1 + strcspn(at + 1, *at == '"' ? "\"\n" : ">\n");
        lexer->at = end + (*end == '"');
        follow(scan, lexer->dir, at + 1, end);
    } else if (takes_macro) {
        start_naming(lexer);
    }
}

/* gcc quotes that file in its messages. It looks only in the working directory. */
static void take_line_directive(struct name_scan *scan, struct name_lexer *lexer)
{
    const char *at = lexer->at + strspn(lexer->at, " \t0123456789");
    if (*at != '"')
        return;
    char *name = mem_copy_bytes(at + 1, strcspn(at + 1, "\"\n"));
    try_path(scan, scan->named->cwd, name, true);
    free(name);
}

/* Its text may look like a directive, or like the start of a comment. */
static void skip_raw_string(struct name_lexer *lexer)
{
    char closing[20];
    const char *start = lexer->at + 1;
    size_t length = strcspn(start, "() \\\"\n");
    if (start[length] != '(' ||
        !text_format(closing, sizeof closing, ")%.*s\"", (int)length, start))
        return;
    const char *end = strstr(start, closing);
    end = end ? end + strlen(closing) : start + strlen(start);
    if (!lexer->is_in_asm && !span_holds(span_of(start, (size_t)(end - start)), ".incbin"))
        lexer->at = end;
}

static void take_assembler_macro(struct name_scan *scan, struct name_lexer *lexer)
{
    const char *name = skip_blanks(lexer->at + strlen(".macro"));
    lexer->at = skip_word(name);
    const char *end = lexer->at == name ? NULL : strstr(name, ".endm");
    if (end && span_holds(span_of(name, (size_t)(end - name)), ".incbin"))
        macro_named(scan, span_of(name, (size_t)(lexer->at - name)))->takes_name =
            scan->has_incbin_macros = true;
}

/* Stringified, a run such as `tables/a.tbl` is a name. Its words may be macros too. */
static void take_bare_name(struct name_scan *scan, struct name_lexer *lexer)
{
    const char *start = lexer->at, *end = start;
    while (is_in_word(*end) || (*end && strchr("./-+", *end) && end[1] != '*'))
        end++;
    lexer->at = end;
    follow(scan, lexer->dir, start, end);
    for (const char *word = start, *after; word < end; word = after + 1)
        if ((after = skip_word(word)) != word)
            expand(scan, macro_named(scan, span_of(word, (size_t)(after - word))), lexer->dir);
}

/* Spares nearly every word the comparisons below. */
static bool may_matter(const char *word, size_t length, char next)
{
    return next == '"' || next == '<' || (length == 3 && word[0] == 'a') ||
           (length == 6 && (word[0] == 'i' || word[0] == 'I')) ||
           (length >= 5 && (!memcmp(word, "__asm", 5) || !memcmp(word, "__has", 5)));
}

static void take_word(struct name_scan *scan, struct name_lexer *lexer, bool follows_hash)
{
    char word[64];
    const char *start = lexer->at;
    size_t length = (size_t)((lexer->at = skip_word(start)) - start);
    if (length >= sizeof word || !(follows_hash || scan->has_incbin_macros ||
                                   may_matter(start, length, *skip_blanks(lexer->at))))
        return;
    memcpy(word, start, length);
    word[length] = '\0';
    const struct name_macro *macro =
        scan->has_incbin_macros ? hashmap_get(&scan->macros, span_of_text(word)) : NULL;
    if (follows_hash && !strcmp(word, "define")) {
        define(scan, skip_blanks(lexer->at), lexer->dir);
        lexer->at = skip_word(skip_blanks(lexer->at));
    } else if (follows_hash && (!strcmp(word, "line") || isdigit((unsigned char)word[0]))) {
        take_line_directive(scan, lexer);
    } else if (*lexer->at == '"' && word_is_in(word, "R LR uR UR u8R")) {
        skip_raw_string(lexer);
    } else if (!strcasecmp(word, "incbin") || (macro && macro->takes_name)) {
        start_naming(lexer);
    } else if (!strcmp(word, "asm") || text_starts_with(word, "__asm")) {
        lexer->is_in_asm = true;
    } else if (word_is_in(word, directives)) {
        take_directive(scan, lexer, follows_hash || word[0] == '_');
    }
}

/* Returns whether there was any. A character constant may hold a quote. */
static bool skip_inert(struct name_lexer *lexer)
{
    const char *at = lexer->at;
    if (at[0] == '/' && at[1] == '/') {
        lexer->at += strcspn(at, "\n");
    } else if (at[0] == '/' && at[1] == '*') {
        const char *end = strstr(at + 2, "*/");
        lexer->at = end ? end + 2 : at + strlen(at);
    } else if (at[0] == '\\' && at[1]) {
        lexer->at += 2 + (at[1] == '\r' && at[2] == '\n');
    } else if (at[0] == '\'' && at[1] == '"') {
        lexer->at += 2;
    }
    return lexer->at != at;
}

static void take_mark(struct name_lexer *lexer)
{
    char mark = *lexer->at++;
    lexer->parentheses += (mark == '(') - (mark == ')');
    if (mark == ';')
        lexer->is_naming = lexer->is_in_asm = false;
    else if (mark == '\n' && lexer->parentheses <= 0)
        lexer->is_naming = false;
}

static void scan_text(struct name_scan *scan, struct name_lexer lexer)
{
    if (scan->depth == MOST_DEPTH)
        return;
    scan->depth++;
    for (bool follows_hash = false; *(lexer.at = skip_blanks(lexer.at));) {
        char first = *lexer.at;
        if (skip_inert(&lexer))
            continue;
        if (first == '"')
            take_string(scan, &lexer);
        else if (lexer.is_naming && (is_in_word(first) || (first == '.' && lexer.at[1] != '*')))
            take_bare_name(scan, &lexer);
        else if (first == '.' && text_starts_with(lexer.at, ".macro") &&
                 !is_in_word(lexer.at[strlen(".macro")]))
            take_assembler_macro(scan, &lexer);
        else if (is_in_word(first))
            take_word(scan, &lexer, follows_hash);
        else
            take_mark(&lexer);
        follows_hash = first == '#';
    }
    scan->depth--;
}

/* In fixed form, blanks may stand anywhere in the word. OpenMP's sentinel may come before it. */
static void take_fortran_include(struct name_scan *scan, const char *line, const char *dir)
{
    const char *at = skip_blanks(line);
    if ((*at == '!' || (at == line && *at && strchr("cC*", *at))) && at[1] == '$')
        at = skip_blanks(at + 2);
    for (const char *letter = "include"; *letter; letter++, at = skip_blanks(at + 1))
        if (tolower((unsigned char)*at) != *letter)
            return;
    if (*at != '"' && *at != '\'')
        return;
    const char *end = at + 1 + strcspn(at + 1, *at == '"' ? "\"\n" : "'\n");
    follow(scan, dir, at + 1, end);
    /* gfortran looks beside the source, even for what an included file names. */
    for (size_t i = 0; i < scan->named->roots.count; i++) {
        char *beside = path_parent(scan->named->roots.items[i]);
        follow(scan, beside, at + 1, end);
        free(beside);
    }
}

/* Only the preprocessor's lines have C's comments and strings. */
static void scan_fortran(struct name_scan *scan, const char *text, const char *dir)
{
    if (scan->depth == MOST_DEPTH)
        return;
    scan->depth++;
    for (const char *line = text, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        if (*skip_blanks(line) != '#') {
            take_fortran_include(scan, line, dir);
            continue;
        }
        while (*end && end[-1] == '\\')
            end = strchrnul(end + 1, '\n');
        char *directive = mem_copy_bytes(line, (size_t)(end - line));
        scan_text(scan, (struct name_lexer){.at = directive, .dir = dir});
        free(directive);
    }
    scan->depth--;
}

static void scan_command(struct name_scan *scan)
{
    const struct named_files *named = scan->named;
    for (size_t i = 0; i < named->definitions.count; i++)
        define(scan, named->definitions.items[i], named->cwd);
    for (size_t i = 0; i < named->roots.count; i++)
        try_path(scan, named->cwd, named->roots.items[i], true);
    for (size_t i = 0; i < named->words.count; i++)
        try_path(scan, named->cwd, named->words.items[i], false);
    hashmap_free(&scan->macros, free_macro);
    hashmap_free(&scan->searched, NULL);
}

bool named_files_contain(struct named_files *named, const char *path,
                         bool (*may_read)(const void *context, const char *path),
                         const void *context)
{
    if (!named->is_scanned)
        scan_command(&(struct name_scan){.named = named, .may_read = may_read, .context = context});
    named->is_scanned = true;
    return hashmap_get(&named->found, span_of_text(path));
}

void named_files_free(struct named_files *named)
{
    free(named->cwd);
    strings_free(&named->roots);
    strings_free(&named->dirs);
    strings_free(&named->definitions);
    strings_free(&named->words);
    hashmap_free(&named->found, NULL);
}
