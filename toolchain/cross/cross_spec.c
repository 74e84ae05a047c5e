#include "toolchain/cross/cross_spec.h"

#include <string.h>

#include "base/path.h"
#include "toolchain/cross/architecture.h"

void cross_spec_write(const struct cross_spec *spec, struct buf *bytes)
{
    struct wire_out out = wire_begin(bytes);
    wire_put_uint(&out, "means", spec->method);
    wire_put_bool(&out, "clang", spec->family == COMPILER_CLANG);
    wire_put_bool(&out, "cxx", spec->is_cxx);
    wire_put_text(&out, "arch", architecture_name(spec->architecture));
    wire_put_text(&out, "target", spec->target);
    wire_put_uint(&out, "major", spec->major);
    wire_put_strings(&out, "includes", &spec->includes);
    wire_put_text(&out, "assembler", spec->assembler_dir);
    wire_put_text(&out, "folder", spec->test_dir);
    wire_put_strings(&out, "env", &spec->test_env);
    wire_put_bytes(&out, "digest",
                   span_of(&spec->test_compile_digest, sizeof spec->test_compile_digest));
    wire_put_bytes(&out, "proof", span_of(&spec->proof, sizeof spec->proof));
}

bool cross_spec_is_target(const char *text)
{
    return text[0] && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

static bool read_fields(struct cross_spec *spec, const wire_value *map)
{
    char architecture[16];
    wire_text(map, "arch", architecture, sizeof architecture);
    spec->architecture = architecture_named(architecture);
    spec->method = (enum cross_method)MIN_OF(wire_uint(map, "means"), CROSS_METHOD_COUNT);
    spec->family = wire_bool(map, "clang") ? COMPILER_CLANG : COMPILER_GCC;
    spec->is_cxx = wire_bool(map, "cxx");
    spec->major = wire_u32(map, "major");
    return spec->method < CROSS_METHOD_COUNT &&
           wire_text(map, "target", spec->target, sizeof spec->target) &&
           cross_spec_is_target(spec->target) &&
           wire_strings(map, "includes", &spec->includes, LIMIT_ARGUMENTS) &&
           wire_text(map, "assembler", spec->assembler_dir, LIMIT_PATH) &&
           wire_text(map, "folder", spec->test_dir, LIMIT_PATH) && path_is_clean(spec->test_dir) &&
           wire_strings(map, "env", &spec->test_env, LIMIT_ARGUMENTS) &&
           wire_exact(map, "digest", &spec->test_compile_digest,
                      sizeof spec->test_compile_digest) &&
           wire_exact(map, "proof", &spec->proof, sizeof spec->proof);
}

int cross_spec_read(struct cross_spec *spec, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    *spec = (struct cross_spec){0};
    if (wire_parse(&doc, bytes, err))
        return -1;
    bool is_sound = read_fields(spec, &doc.root);
    wire_doc_free(&doc);
    if (is_sound)
        return 0;
    cross_spec_free(spec);
    return err_set(err, "the description of the compiler is malformed");
}

void cross_spec_free(struct cross_spec *spec)
{
    strings_free(&spec->includes);
    strings_free(&spec->test_env);
}
