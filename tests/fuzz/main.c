#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "crypto/hash.h"
#include "tests/fuzz/fuzz.h"

static const struct {
    const char *name;
    const struct parser *parsers;
} targets[] = {
    {"wire", fuzz_wire},         {"gossip", fuzz_gossip},
    {"sessions", fuzz_sessions}, {"keys", fuzz_keys},
    {"settings", fuzz_settings}, {"tasks", fuzz_tasks},
    {"cache", fuzz_cache},       {"files", fuzz_files},
    {"commands", fuzz_commands}, {"cache_keys", fuzz_cache_keys},
    {"streams", fuzz_streams},   {"reports", fuzz_reports},
    {"peers", fuzz_peers},       {"origin", fuzz_origin},
    {"lender", fuzz_lender},     {"remote_cache", fuzz_remote_cache},
    {"members", fuzz_members},   {"views", fuzz_views},
    {"records", fuzz_records},
};

static const struct parser *parsers;
static size_t parser_count;
static char dir[LIMIT_PATH];

const struct address fuzz_address = {.ip = {[10] = 0xff, 0xff, 127, 0, 0, 1}, .port = 6374};

/* In place of base/log.c: lines are formatted, but shown only with MESH_DEBUG. */
void log_info(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (getenv("MESH_DEBUG"))
        fprintf(stderr, "%s\n", line);
}

void log_debug(const char *format, ...) __attribute__((alias("log_info")));

const char *fuzz_dir(void)
{
    return dir;
}

const char *fuzz_file(const char *name, struct span bytes)
{
    static char path[LIMIT_PATH];
    text_format(path, sizeof path, "%s/%s", dir, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    if (fd < 0 || file_write_fd(fd, bytes, NULL) || ftruncate(fd, (off_t)bytes.size))
        abort();
    close(fd);
    return path;
}

char *fuzz_text(struct span input)
{
    const char *text = input.size ? (const char *)input.data : "";
    return mem_copy_bytes(text, strnlen(text, input.size));
}

struct span fuzz_cut(struct span *rest, char mark)
{
    struct span front = *rest;
    const uint8_t *at = rest->size ? memchr(rest->data, mark, rest->size) : NULL;
    if (at)
        front.size = (size_t)(at - rest->data);
    *rest = at ? span_of(at + 1, rest->size - front.size - 1) : span_of("", 0);
    return front;
}

void fuzz_words(struct span input, char mark, struct strings *words)
{
    while (input.size)
        strings_adopt(words, fuzz_text(fuzz_cut(&input, mark)));
}

void fuzz_check_printable(const char *text)
{
    for (; *text; text++)
        assert((uint8_t)*text >= ' ' && *text != 0x7f);
}

void fuzz_check_output(struct buf *text)
{
    assert(strlen(buf_text(text)) == text->size && !strpbrk(buf_text(text), "\033\r\a\b"));
}

static bool run_once(const struct parser *parser, struct span input, struct buf *again)
{
    struct wire_doc doc;
    if (parser->run)
        return parser->run(input, again);
    if (wire_parse(&doc, input, NULL))
        return false;
    bool is_accepted = parser->run_map(&doc.root, again);
    wire_doc_free(&doc);
    return is_accepted;
}

static bool run(const struct parser *parser, struct span input)
{
    struct buf second = {0}, third = {0};
    bool is_accepted = run_once(parser, input, &second);
    if (is_accepted && second.size &&
        (!run_once(parser, buf_span(&second), &third) ||
         !span_equal(buf_span(&second), buf_span(&third)))) {
        fprintf(stderr, "%s: what was written does not read back the same\n", parser->name);
        abort();
    }
    buf_free(&second);
    buf_free(&third);
    return is_accepted;
}

/* A seed that is refused would leave its parser all but untried. */
static void sow(const char *corpus, uint8_t index)
{
    const struct parser *parser = &parsers[index];
    struct buf seed = {0};
    buf_append(&seed, &index, 1);
    if (parser->seed)
        parser->seed(&seed);
    else
        buf_printf(&seed, "%s", parser->sample);
    char *path = mem_format("%s/seed-%s", corpus, parser->name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_fd(fd, buf_span(&seed), NULL) ||
        !run(parser, span_of(seed.data + 1, seed.size - 1))) {
        fprintf(stderr, "%s cannot be written, or its parser refuses it\n", path);
        exit(1);
    }
    close(fd);
    free(path);
    buf_free(&seed);
}

static void remove_dir(void)
{
    file_remove_tree(AT_FDCWD, dir);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_TARGET"), *corpus = getenv("FUZZ_CORPUS");
    const char *temporary = getenv("TMPDIR");
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (!name)
            puts(targets[i].name);
        else if (!strcmp(name, targets[i].name))
            parsers = targets[i].parsers;
    }
    if (name && !parsers)
        fprintf(stderr, "there is no target %s\n", name);
    if (!parsers)
        exit(name != NULL);
    text_format(dir, sizeof dir, "%s/fuzz.XXXXXX", temporary ? temporary : "/tmp");
    if (crypto_start(NULL) || !mkdtemp(dir) || atexit(remove_dir))
        abort();
    for (; parsers[parser_count].name; parser_count++)
        if (corpus)
            sow(corpus, (uint8_t)parser_count);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size)
        run(&parsers[data[0] % parser_count], span_of(data + 1, size - 1));
    return 0;
}
