#include "toolchain/cross/cross_spec.h"

#include <string.h>

#include "base/path.h"
#include "toolchain/cross/architecture.h"

void mapping_write(const struct mapping *mapping, struct buf *bytes)
{
    struct wire_out out = wire_begin(bytes);
    wire_put_uint(&out, "means", mapping->means);
    wire_put_bool(&out, "clang", mapping->family == COMPILER_CLANG);
    wire_put_bool(&out, "cxx", mapping->is_cxx);
    wire_put_text(&out, "arch", architecture_name(mapping->architecture));
    wire_put_text(&out, "target", mapping->target);
    wire_put_uint(&out, "major", mapping->major);
    wire_put_strings(&out, "includes", &mapping->includes);
    wire_put_text(&out, "assembler", mapping->assembler_dir);
    wire_put_text(&out, "folder", mapping->probe_dir);
    wire_put_strings(&out, "env", &mapping->probe_env);
    wire_put_bytes(&out, "digest", span_of(&mapping->probe_digest, sizeof mapping->probe_digest));
    wire_put_bytes(&out, "proof", span_of(&mapping->proof, sizeof mapping->proof));
}

bool mapping_is_target(const char *text)
{
    return text[0] && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

static bool read_fields(struct mapping *mapping, const wire_value *map)
{
    char architecture[16];
    wire_text(map, "arch", architecture, sizeof architecture);
    mapping->architecture = architecture_named(architecture);
    mapping->means = (enum means)MIN_OF(wire_uint(map, "means"), MEANS_COUNT);
    mapping->family = wire_bool(map, "clang") ? COMPILER_CLANG : COMPILER_GCC;
    mapping->is_cxx = wire_bool(map, "cxx");
    mapping->major = wire_u32(map, "major");
    return mapping->means < MEANS_COUNT &&
           wire_text(map, "target", mapping->target, sizeof mapping->target) &&
           mapping_is_target(mapping->target) &&
           wire_strings(map, "includes", &mapping->includes, LIMIT_ARGUMENTS) &&
           wire_text(map, "assembler", mapping->assembler_dir, LIMIT_PATH) &&
           wire_text(map, "folder", mapping->probe_dir, LIMIT_PATH) &&
           path_is_clean(mapping->probe_dir) &&
           wire_strings(map, "env", &mapping->probe_env, LIMIT_ARGUMENTS) &&
           wire_exact(map, "digest", &mapping->probe_digest, sizeof mapping->probe_digest) &&
           wire_exact(map, "proof", &mapping->proof, sizeof mapping->proof);
}

int mapping_read(struct mapping *mapping, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    *mapping = (struct mapping){0};
    if (wire_parse(&doc, bytes, err))
        return -1;
    bool is_sound = read_fields(mapping, &doc.root);
    wire_doc_free(&doc);
    if (is_sound)
        return 0;
    mapping_free(mapping);
    return err_set(err, "the description of the compiler is malformed");
}

void mapping_free(struct mapping *mapping)
{
    strings_free(&mapping->includes);
    strings_free(&mapping->probe_env);
}
