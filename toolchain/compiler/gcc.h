/* A gcc or clang command line, taken apart, and the steps that make a plan of it. */
#pragma once

#include "toolchain/compiler/gcc_options.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/policy/project_root.h"

struct cc_operand {
    const char *path;
    const struct language *language;
};

/* What only a link uses. */
struct gcc_linking {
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
    const char *fortran_module_dir;
    const char *scanned_compiler; /* the one whose command clang-scan-deps is given */

    struct strings inputs, settings, forced_headers;
    struct strings includes[INCLUDE_RANK_COUNT];
    struct strings input_dirs; /* searched for data, modules or profiles */
    struct strings dirs;       /* any other that is searched */
    struct strings tool_dirs;  /* searched for shared libraries alone */
    struct gcc_linking linking;
};

extern const struct compiler_ops gcc_ops;
bool gcc_identify(int fd, struct compiler *compiler);

/* gcc_args.c */

void gcc_classify_args(const struct strings *argv, struct cache_args *args);
bool gcc_stamps_time(const struct strings *argv);
const char *gcc_needs_architecture(const struct strings *argv);
/* Options that keep the command local, and response files, are recorded in `plan`. */
void gcc_parse(struct gcc_command *command, const struct task *task, struct plan *plan);
/* Adds each directory of a list such as PATH, but for the empty ones. */
void gcc_add_dirs(struct strings *dirs, const char *list);
/* Going by its options and operands alone, and not by what modules add. */
enum product gcc_product(const struct gcc_command *command);
void gcc_command_free(struct gcc_command *command);

/* gcc_environment.c */

/* Fills plan->env and plan->withheld, and adds the directories that variables name to `command`. */
void gcc_sort_environment(const struct task *task, struct gcc_command *command, struct plan *plan);
/* Sets plan->clock_is_fixed, or makes it run locally if a look at the clock could go unseen. */
void gcc_judge_clock(const struct compiler *compiler, const struct gcc_command *command,
                     struct plan *plan);

/* gcc_inputs.c */

/* Serves a file or directory that the command names; returns where it really is, for free(). */
char *gcc_allow_input(struct access_policy *policy, const char *cwd, const char *path);
/* The project that holds `source`, else the working directory; for free(). */
char *gcc_project_root(struct project_cache *projects, const struct access_policy *policy,
                       const struct task *task, const char *source);
/* Fills plan->root, sources, inputs and include_dirs, and the reading half of plan->policy. */
void gcc_plan_inputs(struct project_cache *projects, const struct task *task,
                     const struct gcc_command *command, struct plan *plan);

/* gcc_outputs.c */

/* Fills plan->outputs and the writing half of plan->policy, whose inputs are known already. An
 * output that is no ordinary file makes it run locally. */
void gcc_plan_outputs(const char *cwd, const struct gcc_command *command,
                      const struct compiler *compiler, struct plan *plan);
/* The same for a command that writes only `path`. */
void gcc_plan_one_output(const char *cwd, const char *path, struct plan *plan);

/* gcc_link.c */

/* Whether a driver hands a file of this name to the linker, and not to another compiler. */
bool gcc_links_file(const char *path);
/* Fills plan->link. Keeps the link local if MESH_LINK says so or it is too small to gain, which
 * costs no more than a look at each input's size. */
void gcc_judge_link(const struct task *task, const struct gcc_command *command, struct plan *plan);
void gcc_judge_linker(const struct task *task, const struct compiler *compiler,
                      struct gcc_command *command, struct plan *plan);
/* Adds the linker's inputs and directories to plan->policy. */
void gcc_plan_link(struct project_cache *projects, const struct task *task,
                   const struct gcc_command *command, struct plan *plan);

/* gcc_probe.c */

/* /dev/null, which makefiles compile to try an option. */
bool gcc_is_empty_source(const char *path);
/* Keeps a configure test local, and returns whether the command is one. */
bool gcc_judge_probe(const char *cwd, const struct gcc_command *command, struct plan *plan);
/* See plan->scratch_dir; for free(). */
char *gcc_scratch_dir(const char *cwd, const struct gcc_command *command);

/* gcc_modules.c */

/* Settles command->product and what -fmodules means, now that the compiler is known. */
void gcc_judge_modules(const struct compiler *compiler, struct gcc_command *command,
                       struct plan *plan);
/* Lets gcc read and write its modules: those in the mapper's file, else all in gcm.cache, and
 * Fortran's in the directory of -J. */
void gcc_plan_modules(const char *cwd, const struct gcc_command *command, struct plan *plan);
