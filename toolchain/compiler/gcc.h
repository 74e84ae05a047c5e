/* A compiler's command line, taken apart. */
#pragma once

#include "toolchain/compiler/gcc_options.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/policy/language.h"

struct cc_operand {
    const char *path;
    const struct language *language;
};

/* What only a link uses. */
struct linking {
    struct strings files; /* scripts, symbol lists and the linker's own operands, if they exist */
    struct strings libraries; /* the values of -l */
    struct strings dirs;      /* searched for those */
    struct strings run_paths; /* searched for the libraries that shared libraries need */
    const char *linker;       /* the value of -fuse-ld= or --ld-path= */
    const char *lto_jobs;     /* the value of -flto= */
};

/* Paths are as spelled. The plain pointers borrow from `words`, and are NULL if not given. */
struct gcc_command {
    struct strings words[DIALECT_COUNT];
    VEC(struct cc_operand) operands;
    unsigned flags;
    enum product product;
    bool asks_for_native_cpu;

    const char *object, *dependencies;
    const char *dump_dir, *dump_base, *dump_suffix;
    const char *temps_place; /* the value of -save-temps= */
    struct strings other_outputs;
    const char *module_output, *module_mapper;
    const char *scanned_compiler; /* the one whose command clang-scan-deps is given */

    struct strings inputs, settings, forced_headers;
    struct strings includes[INCLUDE_RANK_COUNT];
    struct strings input_dirs; /* searched for data, modules or profiles */
    struct strings dirs;       /* any other that is searched */
    struct strings tool_dirs;  /* searched for shared libraries alone */
    struct linking linking;
};

/* Options that keep the command at home, and response files, are recorded in `plan`. */
void command_parse(struct gcc_command *command, const struct task *task, struct plan *plan);
/* Adds each directory of a list such as PATH. An empty element is the working directory: left out.
 */
void command_add_dirs(struct strings *dirs, const char *list);
/* Going by its options and operands alone, and not by what modules add. */
enum product command_product(const struct gcc_command *command);
void command_free(struct gcc_command *command);
