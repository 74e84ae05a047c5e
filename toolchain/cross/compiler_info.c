#include "toolchain/cross/compiler_info.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "toolchain/compiler/gcc.h"

static const char *after(const char *line, const char *prefix)
{
    return text_starts_with(line, prefix) ? line + strlen(prefix) : NULL;
}

/* Takes `path`. */
static void watch(struct strings *watched, char *path)
{
    if (!strings_contain(watched, path))
        strings_add(watched, path);
    free(path);
}

static void note_pass(const char *command, struct cross_spec *spec, struct strings *watched)
{
    command += command[0] == '"';
    char *name = mem_copy_bytes(command, strcspn(command, "\" "));
    const char *list = strings_value(&spec->test_env, "PATH");
    struct strings dirs = {0};
    if (name[0] == '/')
        strings_add(watched, name);
    else if (list && (!strcmp(name, "as") || text_ends_with(name, "-as")))
        gcc_add_dirs(&dirs, list);
    for (size_t i = 0; i < dirs.count && !spec->assembler_dir[0]; i++) {
        char *path = path_join(dirs.items[i], name);
        if (!access(path, X_OK))
            text_copy(spec->assembler_dir, sizeof spec->assembler_dir, dirs.items[i]);
        strings_adopt(watched, path);
    }
    strings_free(&dirs);
    free(name);
}

static void note_line(const char *line, struct cross_spec *spec, struct strings *watched)
{
    const char *rest, *version = spec->family == COMPILER_GCC ? "gcc version " : "clang version ";
    if ((rest = after(line, "Target: "))) {
        text_copy(spec->target, sizeof spec->target, rest);
    } else if (!spec->major && (rest = strstr(line, version))) {
        spec->major = (uint32_t)strtoul(rest + strlen(version), NULL, 10);
    } else if ((rest = after(line, "ignoring nonexistent directory \""))) {
        strings_adopt(watched, mem_copy_bytes(rest, strcspn(rest, "\"")));
    } else if ((rest = after(line, "Selected GCC installation: "))) {
        strings_adopt(watched, mem_format("%s/../", rest));
    } else if ((rest = after(line, "COMPILER_PATH="))) {
        struct strings dirs = {0};
        gcc_add_dirs(&dirs, rest);
        for (size_t i = 0; i < dirs.count; i++) {
            watch(watched, mem_format("%sspecs", dirs.items[i]));
            watch(watched, mem_format("%sas", dirs.items[i]));
            watch(watched, mem_format("%s%s-as", dirs.items[i], spec->target));
        }
        strings_free(&dirs);
    } else if (line[0] == ' ') {
        note_pass(line + 1, spec, watched);
    }
}

int compiler_info_read(char *text, struct cross_spec *spec, struct strings *watched,
                       struct err *err)
{
    bool is_listing = false, has_listed = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (after(line, "Reading specs from ") || after(line, "Configuration file: "))
            return err_set(err, "the compiler has a specs or configuration file");
        if (!strcmp(line, "#include <...> search starts here:")) {
            is_listing = true;
        } else if (is_listing && !strcmp(line, "End of search list.")) {
            is_listing = false;
            has_listed = true;
        } else if (is_listing && !after(line, " /")) {
            return err_set(err, "the compiler has a relative include directory");
        } else if (is_listing) {
            strings_add(&spec->includes, line + 1);
        } else {
            note_line(line, spec, watched);
        }
    }
    if (!has_listed || !spec->major || !cross_spec_is_target(spec->target))
        return err_set(err, "the compiler does not tell its target, version and include path");
    return 0;
}

struct hash compiler_info_stamp(const struct strings *watched)
{
    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < watched->count; i++) {
        struct stat status = {0};
        const char *path = watched->items[i];
        bool counts =
            !stat(path, &status) && (!S_ISDIR(status.st_mode) || text_ends_with(path, "/"));
        uint64_t fields[] = {status.st_mode, status.st_dev, status.st_ino, (uint64_t)status.st_size,
                             (uint64_t)clock_nanoseconds(status.st_ctim)};
        hasher_add(&hasher, span_of(fields, counts ? sizeof fields : sizeof fields[0]));
    }
    return hasher_finish(&hasher);
}
