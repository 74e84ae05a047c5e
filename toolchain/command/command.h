/* A compiler's command line, taken apart. */
#pragma once

#include "toolchain/command/language.h"
#include "toolchain/command/options.h"
#include "toolchain/command/plan.h"

struct operand {
    const char *path;
    const struct language *language;
};

/* Paths are as spelled. The plain pointers borrow from `words`, and are NULL if not given. */
struct command {
    struct strings words[DIALECT_COUNT];
    VEC(struct operand) operands;
    unsigned wishes;
    bool asks_for_native_cpu;

    const char *object, *dependencies;
    const char *dump_folder, *dump_base, *dump_suffix;
    const char *temps_place; /* the value of -save-temps= */
    struct strings other_outputs;

    struct strings inputs, settings, forced_headers;
    struct strings includes[INCLUDE_RANK_COUNT];
    struct strings folders;      /* any other that is searched */
    struct strings tool_folders; /* searched for shared libraries alone */
};

/* Options that keep the command at home, and response files, are recorded in `plan`. */
void command_parse(struct command *command, const struct task *task, struct plan *plan);
void command_free(struct command *command);
