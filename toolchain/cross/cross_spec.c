#include "toolchain/cross/cross_spec.h"

#include <string.h>

#include "base/path.h"
#include "base/schema.h"
#include "toolchain/cross/architecture.h"

SCHEMA(cross_spec, FIELD("method", method), FIELD("cxx", is_cxx), FIELD("target", target),
       FIELD("major", major), FIELD("includes", includes, .max = LIMIT_ARGUMENTS),
       FIELD("assembler", assembler_dir), FIELD("dir", test_dir),
       FIELD("env", test_env, .max = LIMIT_ARGUMENTS), FIELD("digest", test_compile_digest),
       FIELD("proof", proof));
RECORD(cross_spec_kind, (bool, clang), (struct span, arch));

void cross_spec_write(const struct cross_spec *spec, struct buf *bytes)
{
    struct wire_out out = wire_begin(bytes);
    WIRE_WRITE(&out, cross_spec, spec);
    WIRE_PUT(&out, cross_spec_kind, .clang = spec->family == COMPILER_CLANG,
             .arch = span_of_text(architecture_name(spec->architecture)));
}

bool cross_spec_is_target(const char *text)
{
    return text[0] && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

int cross_spec_read(struct cross_spec *spec, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    char architecture[16];
    *spec = (struct cross_spec){0};
    if (wire_parse(&doc, bytes, err))
        return -1;
    bool is_whole = WIRE_READ_INTO(cross_spec, &doc.root, spec);
    struct cross_spec_kind kind = WIRE_READ(cross_spec_kind, &doc.root);
    span_to_text(kind.arch, architecture, sizeof architecture);
    spec->architecture = architecture_named(architecture);
    spec->family = kind.clang ? COMPILER_CLANG : COMPILER_GCC;
    wire_doc_free(&doc);
    if (is_whole && spec->method < CROSS_METHOD_COUNT && cross_spec_is_target(spec->target) &&
        path_is_clean(spec->test_dir))
        return 0;
    cross_spec_free(spec);
    return err_set(err, "the description of the compiler is malformed");
}

void cross_spec_free(struct cross_spec *spec)
{
    strings_free(&spec->includes);
    strings_free(&spec->test_env);
}
