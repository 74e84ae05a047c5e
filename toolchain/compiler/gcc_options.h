/* The one table of the options of gcc, clang, the assembler and linkers, and its parser. It has
 * those that call for a decision by the plan, the cache key, or a cross compile. */
#pragma once

#include "toolchain/compiler/compiler.h"

/* Who receives an option. */
enum dialect {
    DIALECT_DRIVER,
    DIALECT_PREPROCESSOR, /* through -Wp, and -Xpreprocessor */
    DIALECT_FRONTEND,     /* through -Xclang */
    DIALECT_ASSEMBLER,    /* through -Wa, and -Xassembler */
    DIALECT_LLVM,         /* through -mllvm */
    DIALECT_LINKER,       /* through -Wl, and -Xlinker */
    DIALECT_COUNT,
};

/* Where the value is. With no bit set there is none. */
enum option_form {
    VALUE_JOINED = 1, /* -Idir; it may be empty unless VALUE_NEXT is set too */
    VALUE_NEXT = 2,   /* -I dir */
    VALUE_EQUALS = 4, /* --output=file */
};

enum option_action {
    OPTION_PASSES,
    OPTION_RUNS_LOCALLY,
    OPTION_IS_QUERY,
    OPTION_SETS_LANGUAGE,
    OPTION_FORWARDS,      /* the value, to the dialect in `detail` */
    OPTION_FORWARDS_LIST, /* the same, for what follows each comma of the word */
    OPTION_NAMES_OBJECT,
    OPTION_NAMES_DEPENDENCIES,
    OPTION_NAMES_OUTPUT,
    OPTION_NAMES_REPORT, /* the value is FLAGS or FLAGS=FILE */
    OPTION_NAMES_INPUT,
    OPTION_NAMES_MODULE,   /* the value is FILE or NAME=FILE */
    OPTION_NAMES_SETTINGS, /* a file that holds more options */
    OPTION_NAMES_HEADER,   /* to be found along the include path */
    OPTION_NAMES_DIR,
    OPTION_NAMES_INPUT_DIR,
    OPTION_NAMES_INCLUDES, /* a directory of the include_rank in `detail` */
    OPTION_NAMES_PREFIX,
    OPTION_NAMES_PREFIXED_INCLUDES,
    OPTION_NAMES_DUMP_DIR,
    OPTION_NAMES_DUMP_BASE,
    OPTION_NAMES_DUMP_SUFFIX,
    OPTION_SAVES_TEMPS,
    OPTION_NAMES_MAPPER,
    OPTION_NAMES_MODULE_OUTPUT,
    OPTION_NAMES_MODULE_DIR,
    OPTION_NAMES_LIBRARY,
    OPTION_NAMES_LIBRARY_DIR,
    OPTION_NAMES_RUN_PATH, /* directories, between colons */
    OPTION_NAMES_LINK_INPUT,
    OPTION_SETS_LINKER,
    OPTION_SETS_LTO,
    OPTION_ACTION_COUNT,
};

/* In search order. */
enum include_rank {
    INCLUDE_QUOTED,
    INCLUDE_PLAIN,
    INCLUDE_SYSTEM,
    INCLUDE_AFTER,
    INCLUDE_RANK_COUNT,
};

/* What an option asks of the compiler. */
enum cc_flag {
    CC_OBJECT = 1 << 0,
    CC_ASSEMBLY = 1 << 1,
    CC_BITCODE = 1 << 2,
    CC_DEPENDENCIES = 1 << 3,
    CC_SPLIT_DWARF = 1 << 4,
    CC_COVERAGE = 1 << 5,
    CC_STACK_USAGE = 1 << 6,
    CC_CALL_GRAPH = 1 << 7,
    CC_DUMPS = 1 << 8,
    CC_OPTIMISATION_RECORD = 1 << 9,
    CC_TIME_TRACE = 1 << 10,
    CC_DIAGNOSTICS_FILE = 1 << 11,
    CC_TEMPS = 1 << 12,
    CC_PROFILE = 1 << 13,
    CC_MODULES = 1 << 14,
    CC_EXPLICIT_MODULES = 1 << 15,
    CC_OTHER_CODE = 1 << 16, /* plugins, or passes other than the driver's own */
    CC_PREPROCESSED = 1 << 17,
    CC_MODULE_SCAN = 1 << 18,
    CC_GCC_MODULES = 1 << 19,
    CC_PRECOMPILED = 1 << 20,   /* a header or module, in place of an object */
    CC_MODULE_OUTPUT = 1 << 21, /* a module beside the object */
    CC_LTO = 1 << 22,
    CC_OPENMP = 1 << 23,
    CC_ONLY_DEPENDENCIES = 1 << 24,
    CC_RANDOM_SEED = 1 << 25,
    CC_PARTITION = 1 << 26, /* of a program that is being linked with LTO */
};

/* A row of the table. */
struct gcc_option {
    const char *const *names; /* a '*' stands for any ending, which is not taken for a value */
    unsigned form;
    bool is_feature; /* its names follow -f or -fno- */

    enum option_action action;
    unsigned flags, detail;
    const char *why; /* it runs locally; follows the option in a sentence */

    enum arg_kind key_kind;
    const char *key_name;   /* of the option that this is another spelling of */
    const char *key_values; /* if set, the kind holds only for a list of these words */
    bool stamps_time;       /* into an output, unless there is a -frandom-seed */

    bool crosses_joined, crosses_apart;
};

/* An option with its value, or an operand. */
struct gcc_arg {
    const char *word;
    bool is_operand;
    struct gcc_option option; /* zeros if it is not in the table */
    const char *name, *value; /* NULL if there is none */
    size_t last;              /* the index of its last word */
};

/* The argument that starts at words[at]. The words end with NULL. */
struct gcc_arg gcc_read_arg(enum dialect dialect, char *const *words, size_t at);
