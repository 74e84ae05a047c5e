#include "toolchain/compiler/gcc_options.h"

#include <stdbool.h>

#include "base/mem.h"

#define NONE VALUE_NONE
#define JOINED VALUE_JOINED
#define NEXT VALUE_NEXT
#define EQUALS VALUE_EQUALS
#define SHORT (VALUE_JOINED | VALUE_NEXT)
#define LONG (VALUE_EQUALS | VALUE_NEXT)

/* clang-format off */
#define SKIP(name, form)                {name, form, OPTION_PASSES, 0, 0, NULL}
#define WISH(name, form, wish)          {name, form, OPTION_PASSES, wish, 0, NULL}
#define HOME(name, form, why)           {name, form, OPTION_STAYS_HOME, 0, 0, why}
#define DOES(name, form, action)        {name, form, OPTION_##action, 0, 0, NULL}
#define BOTH(name, form, action, wish)  {name, form, OPTION_##action, wish, 0, NULL}
#define WITH(name, form, action, which) {name, form, OPTION_##action, 0, which, NULL}
/* clang-format on */

static const char preprocesses[] = "only preprocesses";
static const char no_object[] = "makes no object";
static const char measures[] = "reports on this machine";
static const char shares_files[] = "keeps files that other links share";
static const char offloads[] = "compiles for an accelerator";

static const struct cc_option driver_options[] = {
    /* What to make */
    WISH("-c", NONE, CC_OBJECT),
    WISH("--compile", NONE, CC_OBJECT),
    WISH("-S", NONE, CC_ASSEMBLY),
    WISH("--assemble", NONE, CC_ASSEMBLY),
    WISH("-E", NONE, CC_PREPROCESSED),
    WISH("--preprocess", NONE, CC_PREPROCESSED),
    WISH("-emit-llvm", NONE, CC_BITCODE),
    WISH("-fopenmp", EQUALS, CC_OPENMP),
    DOES("-x", SHORT, SETS_LANGUAGE),
    DOES("--language", LONG, SETS_LANGUAGE),

    /* Questions */
    DOES("--version", NONE, IS_QUERY),
    DOES("--help", JOINED, IS_QUERY),
    DOES("-help", NONE, IS_QUERY),
    DOES("--target-help", NONE, IS_QUERY),
    DOES("-print-", JOINED, IS_QUERY),
    DOES("--print-", JOINED, IS_QUERY),
    DOES("-dumpversion", NONE, IS_QUERY),
    DOES("-dumpfullversion", NONE, IS_QUERY),
    DOES("-dumpmachine", NONE, IS_QUERY),
    DOES("-dumpspecs", NONE, IS_QUERY),

    /* What stays home */
    HOME("-M", NONE, preprocesses),
    HOME("-MM", NONE, preprocesses),
    HOME("--dependencies", NONE, preprocesses),
    HOME("--user-dependencies", NONE, preprocesses),
    HOME("-fsyntax-only", NONE, no_object),
    HOME("-fdriver-only", NONE, no_object),
    HOME("--analyze", NONE, no_object),
    HOME("-emit-ast", NONE, no_object),
    HOME("-###", NONE, no_object),
    HOME("-cc1", JOINED, "bypasses the driver"),
    HOME("-v", NONE, measures),
    HOME("--verbose", NONE, measures),
    HOME("-Q", NONE, measures),
    HOME("-time", EQUALS, measures),
    HOME("--time", NONE, measures),
    HOME("-ftime-report", JOINED, measures),
    HOME("-fmem-report", JOINED, measures),
    HOME("-fpre-ipa-mem-report", NONE, measures),
    HOME("-fpost-ipa-mem-report", NONE, measures),
    HOME("-fproc-stat-report", EQUALS, measures),
    HOME("-save-stats", EQUALS, measures),
    HOME("--save-stats", EQUALS, measures),
    HOME("-gen-reproducer", EQUALS, measures),
    HOME("-gen-cdb-fragment-path", NEXT, "writes files with random names"),
    HOME("-index-store-path", NEXT, "writes to a shared index"),
    HOME("-wrapper", NEXT, "runs another program"),
    HOME("-working-directory", SHORT, "moves every path"),
    HOME("-flto-incremental", EQUALS, shares_files),
    HOME("-fsycl", NONE, offloads),
    HOME("-fopenmp-targets", EQUALS, offloads),
    HOME("--offload-arch", EQUALS, offloads),
    HOME("--driver-mode=cl", NONE, "changes the meaning of every option"),
    HOME("--rsp-quoting=windows", NONE, "changes how response files are read"),

    /* Precompiled headers and modules */
    BOTH("--output-pch", LONG, NAMES_OUTPUT, CC_PRECOMPILED),
    WISH("--precompile", NONE, CC_PRECOMPILED),
    WISH("-fmodule-header", EQUALS, CC_PRECOMPILED | CC_GCC_MODULES),
    WISH("-fmodules", NONE, CC_MODULES),
    WISH("-fmodules-ts", NONE, CC_GCC_MODULES),
    WISH("-fno-implicit-modules", NONE, CC_EXPLICIT_MODULES),
    BOTH("-fmodule-output", EQUALS, NAMES_MODULE_OUTPUT, CC_MODULE_OUTPUT),
    DOES("-fmodule-mapper", EQUALS, NAMES_MAPPER),
    WISH("-fdeps-format", EQUALS, CC_MODULE_SCAN),
    DOES("-fdeps-file", EQUALS, NAMES_OUTPUT),

    /* Linking */
    DOES("-l", SHORT, NAMES_LIBRARY),
    DOES("-L", SHORT, NAMES_LIBRARY_DIR),
    DOES("--library-directory", LONG, NAMES_LIBRARY_DIR),
    DOES("-rpath", NEXT, NAMES_RUN_PATH),
    DOES("-T", SHORT, NAMES_LINK_INPUT),
    DOES("-fuse-ld", EQUALS, SETS_LINKER),
    DOES("--ld-path", EQUALS, SETS_LINKER),
    BOTH("-flto", EQUALS, SETS_LTO, CC_LTO),

    /* Outputs */
    DOES("-o", SHORT, NAMES_OBJECT),
    DOES("--output", LONG, NAMES_OBJECT),
    DOES("-MF", SHORT, NAMES_DEPENDENCIES),
    DOES("-MJ", SHORT, NAMES_OUTPUT),
    DOES("-aux-info", LONG, NAMES_OUTPUT),
    DOES("--serialize-diagnostics", NEXT, NAMES_OUTPUT),
    DOES("-serialize-diagnostics", NEXT, NAMES_OUTPUT),
    DOES("-dependency-dot", NEXT, NAMES_OUTPUT),
    DOES("-foptimization-record-file", EQUALS, NAMES_OUTPUT),
    DOES("-fprofile-note", EQUALS, NAMES_OUTPUT),
    DOES("-fthin-link-bitcode", EQUALS, NAMES_OUTPUT),
    DOES("-fopt-info", JOINED, NAMES_REPORT),
    BOTH("-fdump-", JOINED, NAMES_REPORT, CC_DUMPS),
    BOTH("-ftime-trace", EQUALS, NAMES_OUTPUT, CC_TIME_TRACE),
    DOES("-dumpdir", NEXT, NAMES_DUMP_DIR),
    DOES("--dumpdir", NEXT, NAMES_DUMP_DIR),
    DOES("-dumpbase", NEXT, NAMES_DUMP_BASE),
    DOES("--dumpbase", NEXT, NAMES_DUMP_BASE),
    DOES("-dumpbase-ext", NEXT, NAMES_DUMP_SUFFIX),
    DOES("--dumpbase-ext", NEXT, NAMES_DUMP_SUFFIX),

    /* Side files */
    WISH("-MD", NONE, CC_DEPENDENCIES),
    WISH("-MMD", NONE, CC_DEPENDENCIES),
    WISH("--write-dependencies", NONE, CC_DEPENDENCIES),
    WISH("--write-user-dependencies", NONE, CC_DEPENDENCIES),
    WISH("-gsplit-dwarf", EQUALS, CC_SPLIT_DWARF),
    WISH("--coverage", NONE, CC_COVERAGE),
    WISH("-coverage", NONE, CC_COVERAGE),
    WISH("-ftest-coverage", NONE, CC_COVERAGE),
    WISH("-fstack-usage", NONE, CC_STACK_USAGE),
    WISH("-fcallgraph-info", EQUALS, CC_CALL_GRAPH),
    WISH("-da", NONE, CC_DUMPS),
    WISH("-fsave-optimization-record", EQUALS, CC_OPTIMISATION_RECORD),
    WISH("-foptimization-record-passes", EQUALS, CC_OPTIMISATION_RECORD),
    WISH("-fdiagnostics-format=json-file", NONE, CC_DIAGNOSTICS_FILE),
    WISH("-fdiagnostics-format=sarif-file", NONE, CC_DIAGNOSTICS_FILE),
    WISH("-fdiagnostics-add-output=sarif", JOINED, CC_DIAGNOSTICS_FILE),
    WISH("-fdiagnostics-set-output=sarif", JOINED, CC_DIAGNOSTICS_FILE),
    BOTH("-save-temps", EQUALS, SAVES_TEMPS, CC_TEMPS),
    BOTH("--save-temps", EQUALS, SAVES_TEMPS, CC_TEMPS),

    /* Inputs */
    DOES("-include", SHORT, NAMES_HEADER),
    DOES("--include", LONG, NAMES_HEADER),
    DOES("-imacros", SHORT, NAMES_HEADER),
    DOES("--imacros", LONG, NAMES_HEADER),
    DOES("-include-pch", NEXT, NAMES_INPUT),
    DOES("-ivfsoverlay", SHORT, NAMES_INPUT),
    DOES("-specs", LONG, NAMES_SETTINGS),
    DOES("--specs", LONG, NAMES_SETTINGS),
    DOES("--config", LONG, NAMES_SETTINGS),
    BOTH("-fplugin", EQUALS, NAMES_INPUT, CC_OTHER_CODE),
    BOTH("-fpass-plugin", EQUALS, NAMES_INPUT, CC_OTHER_CODE),
    BOTH("-fprofile-use", EQUALS, NAMES_INPUT, CC_PROFILE),
    WISH("-fbranch-probabilities", NONE, CC_PROFILE),
    DOES("-fauto-profile", EQUALS, NAMES_INPUT),
    DOES("-fprofile-instr-use", EQUALS, NAMES_INPUT),
    DOES("-fprofile-sample-use", EQUALS, NAMES_INPUT),
    DOES("-fprofile-remapping-file", EQUALS, NAMES_INPUT),
    DOES("-fprofile-list", EQUALS, NAMES_INPUT),
    DOES("-fmemory-profile-use", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-blacklist", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-ignorelist", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-system-ignorelist", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-coverage-allowlist", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-coverage-whitelist", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-coverage-ignorelist", EQUALS, NAMES_INPUT),
    DOES("-fsanitize-coverage-blacklist", EQUALS, NAMES_INPUT),
    DOES("-fxray-attr-list", EQUALS, NAMES_INPUT),
    DOES("-fxray-always-instrument", EQUALS, NAMES_INPUT),
    DOES("-fxray-never-instrument", EQUALS, NAMES_INPUT),
    DOES("-fbasic-block-sections=list", EQUALS, NAMES_INPUT),
    DOES("-frandomize-layout-seed-file", EQUALS, NAMES_INPUT),
    DOES("--warning-suppression-mappings", EQUALS, NAMES_INPUT),
    DOES("-fmodule-map-file", EQUALS, NAMES_INPUT),
    DOES("-fmodule-file", EQUALS, NAMES_MODULE),

    /* Directories */
    WITH("-iquote", SHORT, NAMES_INCLUDES, INCLUDE_QUOTED),
    WITH("-I", SHORT, NAMES_INCLUDES, INCLUDE_PLAIN),
    WITH("--include-directory", LONG, NAMES_INCLUDES, INCLUDE_PLAIN),
    WITH("-isystem", SHORT, NAMES_INCLUDES, INCLUDE_SYSTEM),
    WITH("-cxx-isystem", SHORT, NAMES_INCLUDES, INCLUDE_SYSTEM),
    WITH("-stdlib++-isystem", SHORT, NAMES_INCLUDES, INCLUDE_SYSTEM),
    WITH("-isystem-after", SHORT, NAMES_INCLUDES, INCLUDE_AFTER),
    WITH("-idirafter", SHORT, NAMES_INCLUDES, INCLUDE_AFTER),
    WITH("--include-directory-after", LONG, NAMES_INCLUDES, INCLUDE_AFTER),
    DOES("-iprefix", SHORT, NAMES_PREFIX),
    DOES("--include-prefix", LONG, NAMES_PREFIX),
    WITH("-iwithprefix", SHORT, NAMES_PREFIXED_INCLUDES, INCLUDE_AFTER),
    WITH("--include-with-prefix", LONG, NAMES_PREFIXED_INCLUDES, INCLUDE_AFTER),
    WITH("--include-with-prefix-after", LONG, NAMES_PREFIXED_INCLUDES, INCLUDE_AFTER),
    WITH("-iwithprefixbefore", SHORT, NAMES_PREFIXED_INCLUDES, INCLUDE_PLAIN),
    WITH("--include-with-prefix-before", LONG, NAMES_PREFIXED_INCLUDES, INCLUDE_PLAIN),
    DOES("-F", SHORT, NAMES_INPUT_DIR),
    DOES("-iframework", SHORT, NAMES_INPUT_DIR),
    DOES("-isysroot", SHORT, NAMES_DIR),
    DOES("--sysroot", LONG, NAMES_DIR),
    DOES("--embed-dir", EQUALS, NAMES_INPUT_DIR),
    DOES("--gcc-toolchain", EQUALS, NAMES_DIR),
    DOES("-gcc-toolchain", NEXT, NAMES_DIR),
    DOES("--gcc-install-dir", EQUALS, NAMES_DIR),
    DOES("-resource-dir", LONG, NAMES_DIR),
    DOES("-ccc-install-dir", NEXT, NAMES_DIR),
    DOES("-iplugindir", EQUALS, NAMES_DIR),
    DOES("-fprebuilt-module-path", EQUALS, NAMES_INPUT_DIR),
    DOES("-fprofile-dir", EQUALS, NAMES_INPUT_DIR),
    BOTH("-B", SHORT, NAMES_DIR, CC_OTHER_CODE),
    BOTH("--prefix", LONG, NAMES_DIR, CC_OTHER_CODE),

    /* Options for the passes */
    WITH("-Wp,", JOINED, FORWARDS_LIST, DIALECT_PREPROCESSOR),
    WITH("-Xpreprocessor", NEXT, FORWARDS, DIALECT_PREPROCESSOR),
    WITH("-Wa,", JOINED, FORWARDS_LIST, DIALECT_ASSEMBLER),
    WITH("-Xassembler", NEXT, FORWARDS, DIALECT_ASSEMBLER),
    WITH("--for-assembler", LONG, FORWARDS, DIALECT_ASSEMBLER),
    WITH("-Xclang", LONG, FORWARDS, DIALECT_FRONTEND),
    WITH("-mllvm", LONG, FORWARDS, DIALECT_LLVM),
    WITH("-Wl,", JOINED, FORWARDS_LIST, DIALECT_LINKER),
    WITH("-Xlinker", NEXT, FORWARDS, DIALECT_LINKER),
    WITH("--for-linker", LONG, FORWARDS, DIALECT_LINKER),

    /* Values that mean nothing here, but must not pass for options or inputs */
    SKIP("-D", SHORT),
    SKIP("-U", SHORT),
    SKIP("-A", SHORT),
    SKIP("-MT", SHORT),
    SKIP("-MQ", SHORT),
    SKIP("-G", NEXT),
    SKIP("-e", NEXT),
    SKIP("-u", NEXT),
    SKIP("-z", NEXT),
    SKIP("-arch", NEXT),
    SKIP("-target", NEXT),
    SKIP("-meabi", NEXT),
    SKIP("-mthread-model", NEXT),
    SKIP("-imultilib", NEXT),
    SKIP("-imultiarch", NEXT),
    SKIP("-iwithsysroot", NEXT),
    SKIP("-framework", NEXT),
    SKIP("-ccc-gcc-name", NEXT),
    SKIP("-fdebug-compilation-dir", NEXT),
    SKIP("-object-file-name", LONG),
    SKIP("-Xanalyzer", NEXT),
    SKIP("--param", NEXT),
    SKIP("--std", NEXT),
    SKIP("--stdlib", NEXT),
    SKIP("--assert", NEXT),
    SKIP("--define-macro", LONG),
    SKIP("--undefine-macro", NEXT),
    SKIP("--force-link", NEXT),
    SKIP("--system-header-prefix", NEXT),
    SKIP("--no-system-header-prefix", NEXT),
    {0},
};

/* These two add to the driver's options, and come before them. */
static const struct cc_option preprocessor_options[] = {
    DOES("-MD", NEXT, NAMES_DEPENDENCIES),
    DOES("-MMD", NEXT, NAMES_DEPENDENCIES),
    {0},
};

static const struct cc_option frontend_options[] = {
    WISH("-emit-pch", NONE, CC_PRECOMPILED),
    WISH("-emit-module", JOINED, CC_PRECOMPILED),
    WISH("-emit-reduced-module-interface", NONE, CC_PRECOMPILED),
    WISH("-emit-header-", JOINED, CC_PRECOMPILED),
    HOME("-print-stats", NONE, measures),
    HOME("-stats-file", EQUALS, measures),
    HOME("-ast-dump", JOINED, "prints memory addresses"),
    BOTH("-load", NEXT, NAMES_INPUT, CC_OTHER_CODE),
    DOES("-mlink-builtin-bitcode", NEXT, NAMES_INPUT),
    DOES("-mlink-bitcode-file", NEXT, NAMES_INPUT),
    DOES("-dependency-file", NEXT, NAMES_OUTPUT),
    DOES("-header-include-file", NEXT, NAMES_OUTPUT),
    WITH("-internal-isystem", NEXT, NAMES_INCLUDES, INCLUDE_SYSTEM),
    {0},
};

static const struct cc_option assembler_options[] = {
    HOME("--statistics", NONE, measures),
    HOME("--version", NONE, no_object),
    HOME("--help", NONE, no_object),
    DOES("-a", JOINED, NAMES_REPORT),
    DOES("--MD", LONG, NAMES_OUTPUT),
    DOES("-MD", LONG, NAMES_OUTPUT),
    DOES("-I", SHORT, NAMES_INPUT_DIR),
    SKIP("--defsym", NEXT),
    {0},
};

static const struct cc_option llvm_options[] = {
    HOME("-time-passes", JOINED, measures),
    HOME("--time-passes", JOINED, measures),
    HOME("-track-memory", JOINED, measures),
    HOME("--track-memory", JOINED, measures),
    {0},
};

/* Linkers take a long option with one dash or two. Any other word may name an input. */
static const struct cc_option linker_options[] = {
    HOME("-v", NONE, measures),
    HOME("-V", NONE, measures),
    HOME("-version", NONE, measures),
    HOME("-verbose", EQUALS, measures),
    HOME("-help", NONE, measures),
    HOME("-stats", EQUALS, measures),
    HOME("-time-trace", JOINED, measures),
    HOME("-debug", EQUALS, measures),
    HOME("-incremental", JOINED, "updates its output in place"),
    HOME("-save-temps", EQUALS, "keeps temporary files"),
    HOME("-plugin-opt=save-temps", NONE, "keeps temporary files"),
    HOME("-thinlto-cache-dir", LONG, shares_files),
    HOME("-plugin-opt=cache-dir", EQUALS, shares_files),
    DOES("-o", NEXT, NAMES_OBJECT),
    DOES("-output", LONG, NAMES_OBJECT),
    DOES("-Map", LONG, NAMES_OUTPUT),
    DOES("-dependency-file", LONG, NAMES_OUTPUT),
    DOES("-out-implib", LONG, NAMES_OUTPUT),
    DOES("-output-def", LONG, NAMES_OUTPUT),
    DOES("-print-symbol-counts", LONG, NAMES_OUTPUT),
    DOES("-print-archive-stats", EQUALS, NAMES_OUTPUT),
    DOES("-why-extract", EQUALS, NAMES_OUTPUT),
    DOES("-l", SHORT, NAMES_LIBRARY),
    DOES("-library", LONG, NAMES_LIBRARY),
    DOES("-L", SHORT, NAMES_LIBRARY_DIR),
    DOES("-library-path", LONG, NAMES_LIBRARY_DIR),
    DOES("-R", SHORT, NAMES_RUN_PATH),
    DOES("-rpath", LONG, NAMES_RUN_PATH),
    DOES("-rpath-link", LONG, NAMES_RUN_PATH),
    DOES("-sysroot", LONG, NAMES_DIR),
    DOES("-T", SHORT, NAMES_LINK_INPUT),
    DOES("-script", LONG, NAMES_LINK_INPUT),
    DOES("-default-script", LONG, NAMES_LINK_INPUT),
    DOES("-version-script", LONG, NAMES_LINK_INPUT),
    DOES("-dynamic-list", LONG, NAMES_LINK_INPUT),
    DOES("-export-dynamic-symbol-list", LONG, NAMES_LINK_INPUT),
    DOES("-just-symbols", LONG, NAMES_LINK_INPUT),
    DOES("-retain-symbols-file", LONG, NAMES_LINK_INPUT),
    DOES("-symbol-ordering-file", LONG, NAMES_LINK_INPUT),
    DOES("-section-ordering-file", LONG, NAMES_LINK_INPUT),
    DOES("-call-graph-ordering-file", LONG, NAMES_LINK_INPUT),
    BOTH("-plugin", LONG, NAMES_INPUT, CC_OTHER_CODE),
    BOTH("-load-pass-plugin", LONG, NAMES_INPUT, CC_OTHER_CODE),
    SKIP("-h", NEXT),
    SKIP("-soname", NEXT),
    SKIP("-dynamic-linker", NEXT),
    SKIP("-exclude-libs", NEXT),
    SKIP("-plugin-opt", NEXT),
    SKIP("-mllvm", NEXT),
    SKIP("-e", NEXT),
    SKIP("-m", NEXT),
    SKIP("-u", NEXT),
    SKIP("-z", NEXT),
    {0},
};

/* How much of `word` the option's name covers; 0 if the word is not this option. */
static size_t match(const struct cc_option *option, const char *word)
{
    size_t length = 0;
    for (; option->name[length]; length++)
        if (option->name[length] != word[length])
            return 0;
    bool fits = !word[length] || (option->form & VALUE_JOINED) ||
                (word[length] == '=' && (option->form & VALUE_EQUALS));
    return fits ? length : 0;
}

static const struct cc_option *find_in(const struct cc_option *table, const char *word,
                                       const char **joined)
{
    const struct cc_option *best = NULL;
    size_t longest = 0;
    for (const struct cc_option *option = table; option->name; option++) {
        size_t length = option->name[1] == word[1] ? match(option, word) : 0;
        if (length > longest) {
            best = option;
            longest = length;
        }
    }
    *joined = NULL;
    if (best && word[longest])
        *joined = word + longest + !(best->form & VALUE_JOINED);
    return best;
}

const struct cc_option *option_find(enum dialect dialect, const char *word, const char **joined)
{
    static const struct cc_option *const tables[DIALECT_COUNT] = {
        [DIALECT_DRIVER] = driver_options,     [DIALECT_PREPROCESSOR] = preprocessor_options,
        [DIALECT_FRONTEND] = frontend_options, [DIALECT_ASSEMBLER] = assembler_options,
        [DIALECT_LLVM] = llvm_options,         [DIALECT_LINKER] = linker_options,
    };
    *joined = NULL;
    if (word[0] != '-')
        return NULL;
    word += dialect == DIALECT_LINKER && word[1] == '-';
    const struct cc_option *option = find_in(tables[dialect], word, joined);
    if (!option && (dialect == DIALECT_PREPROCESSOR || dialect == DIALECT_FRONTEND))
        option = find_in(driver_options, word, joined);
    return option;
}
