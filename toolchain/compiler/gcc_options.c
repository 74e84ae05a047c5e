#include "toolchain/compiler/gcc_options.h"

#include <stdlib.h>
#include <string.h>

/* A word is the row with the longest name that fits it, or the first of those, and that row says
 * all there is to say. What a row leaves out is the safe choice: the option is passed on, ties the
 * cache key to the project's directory, and keeps the compile on this architecture. */

/* clang-format off */
#define NAMES(...)              .names = (const char *const[]){__VA_ARGS__, NULL}
/* Where the value is */
#define JOINED                  .form = VALUE_JOINED
#define NEXT                    .form = VALUE_NEXT
#define EQUALS                  .form = VALUE_EQUALS
#define SHORT                   .form = (VALUE_JOINED | VALUE_NEXT)
#define LONG                    .form = (VALUE_EQUALS | VALUE_NEXT)
#define FEATURE                 .is_feature = true
/* What it means to a plan */
#define SETS(bits)              .flags = (bits)
#define DOES(what)              .action = OPTION_##what
#define LOCAL(reason)           DOES(RUNS_LOCALLY), .why = (reason)
#define INCLUDES(rank)          DOES(NAMES_INCLUDES), .detail = INCLUDE_##rank
#define PREFIXED_INCLUDES(rank) DOES(NAMES_PREFIXED_INCLUDES), .detail = INCLUDE_##rank
#define FORWARDS(to)            DOES(FORWARDS), .detail = DIALECT_##to
#define FORWARDS_LIST(to)       DOES(FORWARDS_LIST), .detail = DIALECT_##to
/* What it means to the cache */
#define KEY(kind)               .key_kind = ARG_##kind
#define KEY_AS(kind, name)      KEY(kind), .key_name = (name)
#define KEY_IF(kind, list)      KEY(kind), .key_values = (list)
#define STAMPS_TIME             .stamps_time = true
/* Whether a peer of another architecture may have it: as one word, as two, or either way */
#define CROSS                   .crosses_joined = true
#define CROSS_NEXT              .crosses_apart = true
#define CROSS_BOTH              CROSS, CROSS_NEXT

static const char no_object[] = "makes no object";
static const char measures[] = "reports on this machine";
static const char shares_files[] = "keeps files that other links share";
static const char offloads[] = "compiles for an accelerator";

static const struct gcc_option driver_options[] = {
    /* What to make */
    {NAMES("-c"), SETS(CC_OBJECT), KEY(STAGE), CROSS},
    {NAMES("--compile"), SETS(CC_OBJECT), KEY_AS(STAGE, "-c")},
    {NAMES("-S"), SETS(CC_ASSEMBLY), KEY(STAGE), CROSS},
    {NAMES("--assemble"), SETS(CC_ASSEMBLY), KEY_AS(STAGE, "-S")},
    {NAMES("-E", "--preprocess"), SETS(CC_PREPROCESSED)},
    {NAMES("-fltrans"), SETS(CC_PARTITION)},
    {NAMES("-emit-llvm"), SETS(CC_BITCODE)},
    {NAMES("-fopenmp"), EQUALS, SETS(CC_OPENMP), CROSS},
    {NAMES("-x"), SHORT, DOES(SETS_LANGUAGE), KEY(LANGUAGE)},
    {NAMES("--language"), LONG, DOES(SETS_LANGUAGE), KEY_AS(LANGUAGE, "-x")},
    {NAMES("-pipe"), KEY(PIPE), CROSS},

    /* What runs locally */
    {NAMES("--version", "--help*", "-help", "--target-help", "-print-*", "--print-*",
     "-dumpversion", "-dumpfullversion", "-dumpmachine", "-dumpspecs"), DOES(IS_QUERY)},
    {NAMES("-M", "-MM", "--dependencies", "--user-dependencies"),
     SETS(CC_ONLY_DEPENDENCIES), LOCAL("only preprocesses")},
    {NAMES("-fsyntax-only", "-fdriver-only", "--analyze", "-emit-ast", "-###"), LOCAL(no_object)},
    {NAMES("-cc1*"), LOCAL("bypasses the driver")},
    {NAMES("-v", "--verbose", "-Q", "--time", "-ftime-report*", "-fmem-report*",
     "-fpre-ipa-mem-report", "-fpost-ipa-mem-report"), LOCAL(measures)},
    {NAMES("-time", "-fproc-stat-report", "-save-stats", "--save-stats", "-gen-reproducer"),
     EQUALS, LOCAL(measures)},
    {NAMES("-gen-cdb-fragment-path"), NEXT, LOCAL("writes files with random names")},
    {NAMES("-index-store-path"), NEXT, LOCAL("writes to a shared index")},
    {NAMES("-wrapper"), NEXT, LOCAL("runs another program")},
    {NAMES("-working-directory"), SHORT, LOCAL("moves every path")},
    {NAMES("-flto-incremental"), EQUALS, LOCAL(shares_files)},
    {NAMES("-fsycl"), LOCAL(offloads)},
    {NAMES("-fopenmp-targets", "--offload-arch"), EQUALS, LOCAL(offloads)},
    {NAMES("--driver-mode=cl"), LOCAL("changes the meaning of every option")},
    {NAMES("--rsp-quoting=windows"), LOCAL("changes how response files are read")},

    /* Precompiled headers and modules */
    {NAMES("--output-pch"), LONG, DOES(NAMES_OUTPUT), SETS(CC_PRECOMPILED)},
    {NAMES("--precompile"), SETS(CC_PRECOMPILED)},
    {NAMES("-fmodule-header"), EQUALS, SETS(CC_PRECOMPILED | CC_GCC_MODULES)},
    {NAMES("-fmodules"), SETS(CC_MODULES)},
    {NAMES("-fmodules-ts"), SETS(CC_GCC_MODULES), KEY(MODULES)},
    {NAMES("-fno-implicit-modules"), SETS(CC_EXPLICIT_MODULES), CROSS},
    {NAMES("-fmodule-output"), EQUALS, DOES(NAMES_MODULE_OUTPUT), SETS(CC_MODULE_OUTPUT)},
    {NAMES("-fmodule-mapper"), EQUALS, DOES(NAMES_MAPPER), KEY_AS(MODULES, "-fmodule-mapper=")},
    {NAMES("-fmodule-file"), EQUALS, DOES(NAMES_MODULE)},
    {NAMES("-fdeps-format"), EQUALS, SETS(CC_MODULE_SCAN)},
    {NAMES("-fdeps-format=p1689r5"), SETS(CC_MODULE_SCAN), KEY(MODULES)},

    /* Fortran */
    {NAMES("-J"), SHORT, DOES(NAMES_MODULE_DIR), KEY(INCLUDES)},
    {NAMES("-fintrinsic-modules-path"), LONG, DOES(NAMES_INPUT_DIR)},
    {NAMES("-fpre-include"), EQUALS, DOES(NAMES_HEADER)},
    {NAMES("-cpp", "-nocpp"), KEY(PLAIN)},
    {NAMES("fixed-form", "free-form", "free-line-length-*", "implicit-none", "default-*", "real-*",
     "integer-4-integer-8", "recursive", "automatic", "backslash", "backtrace", "check=*",
     "convert=*", "coarray=*", "cray-pointer", "dec", "dec-*", "dollar-ok", "allow-argument-mismatch",
     "allow-invalid-boz", "init-*", "fpe-trap=*", "fpe-summary=*", "max-stack-var-size=*",
     "stack-arrays", "range-check", "realloc-lhs", "protect-parens", "frontend-optimize",
     "underscoring", "second-underscore", "external-blas", "module-private", "sign-zero"),
     FEATURE, KEY(PLAIN)},

    /* Linking. Many builds give these to every command. */
    {NAMES("-l"), SHORT, DOES(NAMES_LIBRARY), KEY(PLAIN), CROSS},
    {NAMES("-L"), SHORT, DOES(NAMES_LIBRARY_DIR), KEY(PLAIN), CROSS},
    {NAMES("--library-directory"), LONG, DOES(NAMES_LIBRARY_DIR)},
    {NAMES("-rpath"), NEXT, DOES(NAMES_RUN_PATH)},
    {NAMES("-T"), SHORT, DOES(NAMES_LINK_INPUT)},
    {NAMES("-fuse-ld"), EQUALS, DOES(SETS_LINKER), CROSS},
    {NAMES("--ld-path"), EQUALS, DOES(SETS_LINKER)},
    {NAMES("-flto"), EQUALS, DOES(SETS_LTO), SETS(CC_LTO)},
    {NAMES("-nostdlib", "-nostartfiles", "-nodefaultlibs", "-static", "-static-lib*", "-shared",
     "-pie", "-no-pie", "-rdynamic", "-s"), KEY(PLAIN)},

    /* Outputs */
    {NAMES("-o"), SHORT, DOES(NAMES_OBJECT), KEY(OBJECT), CROSS_BOTH},
    {NAMES("--output"), LONG, DOES(NAMES_OBJECT), KEY_AS(OBJECT, "-o")},
    {NAMES("-MJ"), SHORT, DOES(NAMES_OUTPUT)},
    {NAMES("-aux-info"), LONG, DOES(NAMES_OUTPUT)},
    {NAMES("--serialize-diagnostics", "-serialize-diagnostics", "-dependency-dot"),
     NEXT, DOES(NAMES_OUTPUT)},
    {NAMES("-fdeps-file", "-fprofile-note"), EQUALS, DOES(NAMES_OUTPUT)},
    {NAMES("-foptimization-record-file", "-fthin-link-bitcode"), EQUALS, DOES(NAMES_OUTPUT), CROSS},
    {NAMES("-fopt-info"), JOINED, DOES(NAMES_REPORT)},
    {NAMES("-fdump-"), JOINED, DOES(NAMES_REPORT), SETS(CC_DUMPS)},
    {NAMES("-ftime-trace"), EQUALS, DOES(NAMES_OUTPUT), SETS(CC_TIME_TRACE)},
    {NAMES("-dumpdir", "--dumpdir"), NEXT, DOES(NAMES_DUMP_DIR)},
    {NAMES("-dumpbase", "--dumpbase"), NEXT, DOES(NAMES_DUMP_BASE)},
    {NAMES("-dumpbase-ext", "--dumpbase-ext"), NEXT, DOES(NAMES_DUMP_SUFFIX)},

    /* Dependency files */
    {NAMES("-MD", "-MMD"), SETS(CC_DEPENDENCIES), KEY(DEPENDENCIES), CROSS},
    {NAMES("--write-dependencies", "--write-user-dependencies"), SETS(CC_DEPENDENCIES)},
    {NAMES("-MP"), KEY(DEPENDENCIES), CROSS},
    {NAMES("-MF"), SHORT, DOES(NAMES_DEPENDENCIES), KEY(DEPENDENCY_FILE), CROSS_BOTH},
    {NAMES("-MT", "-MQ"), SHORT, KEY(TARGET), CROSS_BOTH},
    {NAMES("-Wp,-MD,", "-Wp,-MMD,"),
     JOINED, FORWARDS_LIST(PREPROCESSOR), KEY(DEPENDENCY_FILE), CROSS},

    /* Side files */
    {NAMES("-gsplit-dwarf"), SETS(CC_SPLIT_DWARF), KEY(DEBUG)},
    {NAMES("-gsplit-dwarf=*"), SETS(CC_SPLIT_DWARF)},
    {NAMES("--coverage", "-coverage", "-ftest-coverage"), SETS(CC_COVERAGE), STAMPS_TIME},
    {NAMES("--coverage*", "-coverage*", "-ftest-coverage*", "-fprofile-arcs*",
     "-fprofile-generate*"), STAMPS_TIME},
    {NAMES("-fstack-usage"), SETS(CC_STACK_USAGE), CROSS},
    {NAMES("-fcallgraph-info"), EQUALS, SETS(CC_CALL_GRAPH), CROSS},
    {NAMES("-da"), SETS(CC_DUMPS)},
    {NAMES("-fsave-optimization-record"), EQUALS, SETS(CC_OPTIMISATION_RECORD)},
    {NAMES("-foptimization-record-passes"), EQUALS, SETS(CC_OPTIMISATION_RECORD), CROSS},
    {NAMES("-fdiagnostics-format=json-file", "-fdiagnostics-format=sarif-file",
     "-fdiagnostics-add-output=sarif*", "-fdiagnostics-set-output=sarif*"),
     SETS(CC_DIAGNOSTICS_FILE)},
    {NAMES("-save-temps", "--save-temps"), EQUALS, DOES(SAVES_TEMPS), SETS(CC_TEMPS)},

    /* Inputs */
    {NAMES("-include", "-imacros"), SHORT, DOES(NAMES_HEADER), KEY(HEADER), CROSS_NEXT},
    {NAMES("--include"), LONG, DOES(NAMES_HEADER), KEY_AS(HEADER, "-include")},
    {NAMES("--imacros"), LONG, DOES(NAMES_HEADER), KEY_AS(HEADER, "-imacros")},
    {NAMES("-include-pch"), NEXT, DOES(NAMES_INPUT)},
    {NAMES("-ivfsoverlay"), SHORT, DOES(NAMES_INPUT)},
    {NAMES("-specs", "--specs", "--config"), LONG, DOES(NAMES_SETTINGS)},
    {NAMES("-fplugin", "-fpass-plugin"), EQUALS, DOES(NAMES_INPUT), SETS(CC_OTHER_CODE)},
    {NAMES("-fprofile-use"), EQUALS, DOES(NAMES_INPUT), SETS(CC_PROFILE)},
    {NAMES("-fbranch-probabilities"), SETS(CC_PROFILE)},
    {NAMES("-fauto-profile", "-fprofile-instr-use", "-fprofile-sample-use",
     "-fprofile-remapping-file", "-fprofile-list", "-fsanitize-blacklist", "-fsanitize-ignorelist",
     "-fsanitize-system-ignorelist", "-fsanitize-coverage-allowlist",
     "-fsanitize-coverage-whitelist", "-fsanitize-coverage-ignorelist",
     "-fsanitize-coverage-blacklist", "-fxray-attr-list", "-fxray-always-instrument",
     "-fxray-never-instrument", "-fmodule-map-file", "--warning-suppression-mappings"),
     EQUALS, DOES(NAMES_INPUT)},
    {NAMES("-fmemory-profile-use", "-fbasic-block-sections=list", "-frandomize-layout-seed-file"),
     EQUALS, DOES(NAMES_INPUT), CROSS},

    /* Directories */
    {NAMES("-iquote"), SHORT, INCLUDES(QUOTED), KEY(INCLUDES), CROSS_BOTH},
    {NAMES("-I"), SHORT, INCLUDES(PLAIN), KEY(INCLUDES), CROSS_BOTH},
    {NAMES("--include-directory"), LONG, INCLUDES(PLAIN), KEY_AS(INCLUDES, "-I")},
    {NAMES("-isystem"), SHORT, INCLUDES(SYSTEM), KEY(INCLUDES), CROSS_BOTH},
    {NAMES("-cxx-isystem", "-stdlib++-isystem"), SHORT, INCLUDES(SYSTEM)},
    {NAMES("-isystem-after"), SHORT, INCLUDES(AFTER)},
    {NAMES("-idirafter"), SHORT, INCLUDES(AFTER), KEY(INCLUDES), CROSS_BOTH},
    {NAMES("--include-directory-after"), LONG, INCLUDES(AFTER), KEY_AS(INCLUDES, "-idirafter")},
    {NAMES("-iprefix"), SHORT, DOES(NAMES_PREFIX)},
    {NAMES("--include-prefix"), LONG, DOES(NAMES_PREFIX)},
    {NAMES("-iwithprefix"), SHORT, PREFIXED_INCLUDES(AFTER)},
    {NAMES("--include-with-prefix", "--include-with-prefix-after"), LONG, PREFIXED_INCLUDES(AFTER)},
    {NAMES("-iwithprefixbefore"), SHORT, PREFIXED_INCLUDES(PLAIN)},
    {NAMES("--include-with-prefix-before"), LONG, PREFIXED_INCLUDES(PLAIN)},
    {NAMES("-F", "-iframework"), SHORT, DOES(NAMES_INPUT_DIR)},
    {NAMES("--embed-dir", "-fprofile-dir"), EQUALS, DOES(NAMES_INPUT_DIR)},
    {NAMES("-fprebuilt-module-path"), EQUALS, DOES(NAMES_INPUT_DIR), CROSS},
    {NAMES("-isysroot"), SHORT, DOES(NAMES_DIR), KEY(SYSROOT)},
    {NAMES("--sysroot"), LONG, DOES(NAMES_DIR), KEY(SYSROOT)},
    {NAMES("--gcc-toolchain", "--gcc-install-dir", "-iplugindir"), EQUALS, DOES(NAMES_DIR)},
    {NAMES("-gcc-toolchain", "-ccc-install-dir"), NEXT, DOES(NAMES_DIR)},
    {NAMES("-resource-dir"), LONG, DOES(NAMES_DIR)},
    {NAMES("-B"), SHORT, DOES(NAMES_DIR), SETS(CC_OTHER_CODE)},
    {NAMES("--prefix"), LONG, DOES(NAMES_DIR), SETS(CC_OTHER_CODE)},
    {NAMES("-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="),
     JOINED, KEY(MAP), CROSS},

    /* Options for the passes. Distributions and kbuild pass macros through -Wp. */
    {NAMES("-Wp,*"), FORWARDS_LIST(PREPROCESSOR)},
    {NAMES("-Wp,-D*", "-Wp,-U*"), FORWARDS_LIST(PREPROCESSOR), KEY_IF(PLAIN, "-D_* -U_*"), CROSS},
    {NAMES("-Xpreprocessor"), NEXT, FORWARDS(PREPROCESSOR)},
    {NAMES("-Wa,*"), FORWARDS_LIST(ASSEMBLER),
     KEY_IF(PLAIN, "--noexecstack --fatal-warnings --no-warn -W --32 --64 --divide -m*")},
    {NAMES("-Xassembler"), NEXT, FORWARDS(ASSEMBLER)},
    {NAMES("--for-assembler"), LONG, FORWARDS(ASSEMBLER)},
    {NAMES("-Xclang"), LONG, FORWARDS(FRONTEND)},
    {NAMES("-mllvm"), LONG, FORWARDS(LLVM)},
    {NAMES("-Wl,*"), FORWARDS_LIST(LINKER), KEY(PLAIN), CROSS},
    {NAMES("-Xlinker"), NEXT, FORWARDS(LINKER)},
    {NAMES("--for-linker"), LONG, FORWARDS(LINKER)},

    /* Values that mean nothing to a plan, but must not pass for options or inputs */
    {NAMES("-D", "-U"), SHORT, KEY(MACRO), CROSS_BOTH},
    {NAMES("--define-macro"), LONG, KEY_AS(MACRO, "-D")},
    {NAMES("--undefine-macro"), NEXT, KEY_AS(MACRO, "-U")},
    {NAMES("-std=", "--param="), JOINED, KEY(PLAIN), CROSS},
    {NAMES("-frandom-seed="), JOINED, SETS(CC_RANDOM_SEED), KEY(PLAIN), CROSS},
    {NAMES("--std="), JOINED, KEY_AS(PLAIN, "-std=")},
    {NAMES("--std"), NEXT, KEY_AS(PLAIN, "-std=")},
    {NAMES("--param"), NEXT, KEY_AS(PLAIN, "--param="), CROSS_NEXT},
    {NAMES("-target", "-G"), NEXT, KEY(PLAIN)},
    {NAMES("-A"), SHORT},
    {NAMES("-object-file-name"), LONG, CROSS},
    {NAMES("-e", "-u", "-z", "-arch", "-meabi", "-mthread-model", "-imultilib", "-imultiarch",
     "-iwithsysroot", "-framework", "-ccc-gcc-name", "-fdebug-compilation-dir", "-Xanalyzer",
     "--stdlib", "--assert", "--force-link", "--system-header-prefix", "--no-system-header-prefix"),
     NEXT},

    /* Debug information and sanitizers */
    {NAMES("-g", "-g1", "-g2", "-g3", "-ggdb", "-ggdb1", "-ggdb2", "-ggdb3", "-gdwarf", "-gdwarf-2",
     "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gline-tables-only"), KEY(DEBUG), CROSS},
    {NAMES("-fsanitize=*"), KEY_IF(SANITIZER, "address undefined leak thread")},

    /* The rest of what brings no path into a result */
    {NAMES("-O", "-O0", "-O1", "-O2", "-O3", "-Os", "-Oz", "-Og", "-Ofast", "-W*", "-w", "-m*",
     "-ansi", "-pedantic", "-pedantic-errors", "-pthread", "-nostdinc", "-g0", "-gcolumn-info",
     "-gno-column-info", "-gstrict-dwarf", "-gno-strict-dwarf", "-gno-record-gcc-switches",
     "-fintegrated-as", "-fno-lto", "-fno-fat-lto-objects", "-fno-sanitize*", "-fno-profile-arcs",
     "-fno-test-coverage", "-fno-openmp", "-fno-canonical-system-headers",
     "-fno-record-gcc-switches"), KEY(PLAIN), CROSS},
    {NAMES("-stdlib=*", "-nostdinc++", "-nostdlibinc", "-nobuiltininc", "-undef", "-trigraphs",
     "-p", "-pg", "-Qunused-arguments", "-no-canonical-prefixes", "-integrated-as",
     "-fno-integrated-as", "--target=*"), KEY(PLAIN)},
    /* These may choose another include path. */
    {NAMES("-m16", "-m32", "-mx32", "-m64", "-mabi*", "-mbig*", "-mlittle*", "-mfloat-abi*",
     "-mhard-float", "-msoft-float", "-mmusl", "-muclibc", "-mbionic", "-mandroid"), KEY(PLAIN)},
    /* The language */
    {NAMES("asm", "builtin", "builtin-*", "freestanding", "hosted", "common", "gnu89-inline",
     "gnu-keywords", "ms-extensions", "plan9-extensions", "signed-char", "unsigned-char",
     "signed-bitfields", "unsigned-bitfields", "short-enums", "short-wchar", "pack-struct*",
     "dollars-in-identifiers", "lax-vector-conversions*", "permissive", "blocks", "exceptions",
     "cxx-exceptions", "non-call-exceptions", "rtti", "threadsafe-statics", "use-cxa-atexit",
     "char8_t", "coroutines", "coroutines-ts", "concepts", "sized-deallocation", "aligned-new*",
     "aligned-allocation", "elide-constructors", "check-new", "operator-names", "access-control",
     "implicit-templates", "implicit-inline-templates", "template-depth*", "constexpr-*",
     "bracket-depth=*", "abi-version=*", "enforce-eh-specs", "ext-numeric-literals", "openmp-simd",
     "objc-exceptions", "objc-arc", "constant-string-class=*", "gnu-runtime"),
     FEATURE, KEY(PLAIN), CROSS},
    /* What may be assumed */
    {NAMES("strict-*", "wrapv", "wrapv-pointer", "trapv", "delete-null-pointer-checks",
     "allow-store-data-races", "aggressive-loop-optimizations", "finite-loops", "lifetime-dse*",
     "semantic-interposition", "fast-math", "math-errno", "signed-zeros", "trapping-math",
     "rounding-math", "signaling-nans", "finite-math-only", "unsafe-math-optimizations",
     "associative-math", "reciprocal-math", "fp-contract=*", "fp-model=*", "excess-precision=*",
     "float-store", "cx-limited-range", "cx-fortran-rules", "single-precision-constant"),
     FEATURE, KEY(PLAIN), CROSS},
    /* Optimisation */
    {NAMES("inline", "inline-functions*", "inline-small-functions", "inline-limit*",
     "inline-atomics", "early-inlining", "partial-inlining", "keep-inline-functions",
     "keep-static-*", "unroll-loops", "unroll-all-loops", "peel-loops", "unswitch-loops",
     "split-loops", "split-paths", "split-wide-types", "move-loop-invariants", "tracer", "web",
     "vectorize", "slp-vectorize", "vect-cost-model*", "tree-*", "loop-*", "gcse*",
     "sched-pressure", "schedule-insns*", "ipa-cp*", "ipa-sra", "ipa-ra", "ipa-icf*", "ipa-pta",
     "ipa-pure-const", "ipa-reference", "ipa-vrp", "ipa-modref", "align-*", "reorder-*",
     "toplevel-reorder", "unit-at-a-time", "optimize-sibling-calls", "optimize-strlen",
     "omit-frame-pointer", "jump-tables", "conserve-stack", "defer-pop", "merge-constants",
     "merge-all-constants", "devirtualize*", "expensive-optimizations", "rename-registers",
     "peephole*", "prefetch-loop-arrays", "crossjumping", "if-conversion*", "thread-jumps",
     "shrink-wrap*", "strength-reduce", "caller-saves", "dce", "dse", "guess-branch-probability",
     "predictive-commoning", "printf-return-value", "stack-reuse=*", "isolate-erroneous-paths-*",
     "min-function-alignment=*"), FEATURE, KEY(PLAIN), CROSS},
    /* Code and sections */
    {NAMES("pic", "PIC", "pie", "PIE", "plt", "visibility*", "function-sections", "data-sections",
     "zero-initialized-in-bss", "ident", "asynchronous-unwind-tables", "unwind-tables",
     "dwarf2-cfi-asm", "tls-model=*", "addrsig", "use-init-array", "gnu-unique", "weak", "fixed-*",
     "call-saved-*", "call-used-*", "reg-struct-return", "pcc-struct-return", "leading-underscore",
     "direct-access-external-data", "patchable-function-entry=*"), FEATURE, KEY(PLAIN), CROSS},
    /* Hardening */
    {NAMES("stack-protector*", "stack-clash-protection", "stack-check*", "cf-protection*",
     "zero-call-used-regs=*", "trivial-auto-var-init=*", "zero-init-padding-bits=*"),
     FEATURE, KEY(PLAIN), CROSS},
    /* The detail of debug information */
    {NAMES("var-tracking*", "eliminate-unused-debug-*", "standalone-debug", "limit-debug-info"),
     FEATURE, KEY(PLAIN), CROSS},
    /* Messages */
    {NAMES("diagnostics-color*", "color-diagnostics", "diagnostics-show-option",
     "diagnostics-show-caret", "caret-diagnostics", "diagnostics-urls=*",
     "diagnostics-plain-output", "show-column", "max-errors=*", "error-limit=*",
     "template-backtrace-limit=*", "macro-backtrace-limit=*", "message-length=0"),
     FEATURE, KEY(PLAIN), CROSS},

    /* Whole families, of which the cache knows only what is listed above. Those with -m only begin
     * like a processor's option. */
    {NAMES("-O*", "-g*", "-f*", "-pedantic*", "-mmlir*", "-module*", "-mlink*", "-main*", "-multi*",
     "-migrate*", "-mt-migrate*"), CROSS},
    /* Exceptions, which run other programs, read the compiler's own data, or record the command
     * line or the host. */
    {NAMES("-flto*", "-fplugin*", "-fpass-plugin*", "-fsanitize*", "-fxray*", "-fprofile*",
     "-fauto-profile*", "-fcoverage*", "-frecord*", "-grecord-command-line", "-gsplit-dwarf*",
     "-gz*", "-gcc*", "-gen*", "-fembed*", "-fverbose-asm", "-fdump*", "-fsave-opt*", "-ftime*",
     "-fmodule*", "-fpch*", "-fdeps*", "-fpreprocessed", "-fno-integrated*", "-finput-charset*",
     "-fexec-charset*", "-fwide-exec-charset*", "-fcompare-debug*", "-fdiagnostics-format*",
     "-fdiagnostics-add*", "-fdiagnostics-set*", "-foffload*", "-mllvm*")},
    {0},
};

/* These two add to the driver's options, and come before them. */
static const struct gcc_option preprocessor_options[] = {
    {NAMES("-MD", "-MMD"), NEXT, DOES(NAMES_DEPENDENCIES)},
    {0},
};

static const struct gcc_option frontend_options[] = {
    {NAMES("-emit-pch", "-emit-module*", "-emit-reduced-module-interface", "-emit-header-*"),
     SETS(CC_PRECOMPILED)},
    {NAMES("-print-stats", "-stats-file", "-stats-file=*"), LOCAL(measures)},
    {NAMES("-ast-dump*"), LOCAL("prints memory addresses")},
    {NAMES("-load"), NEXT, DOES(NAMES_INPUT), SETS(CC_OTHER_CODE)},
    {NAMES("-mlink-builtin-bitcode", "-mlink-bitcode-file"), NEXT, DOES(NAMES_INPUT)},
    {NAMES("-dependency-file", "-header-include-file"), NEXT, DOES(NAMES_OUTPUT)},
    {NAMES("-internal-isystem"), NEXT, INCLUDES(SYSTEM)},
    {0},
};

static const struct gcc_option assembler_options[] = {
    {NAMES("--statistics"), LOCAL(measures)},
    {NAMES("--version", "--help"), LOCAL(no_object)},
    {NAMES("-a"), JOINED, DOES(NAMES_REPORT)},
    {NAMES("--MD", "-MD"), LONG, DOES(NAMES_OUTPUT)},
    {NAMES("-I"), SHORT, DOES(NAMES_INPUT_DIR)},
    {NAMES("--defsym"), NEXT},
    {0},
};

static const struct gcc_option llvm_options[] = {
    {NAMES("-time-passes*", "--time-passes*", "-track-memory*", "--track-memory*"),
     LOCAL(measures)},
    {0},
};

/* Linkers take a long option with one dash or two. Any other word may name an input. */
static const struct gcc_option linker_options[] = {
    {NAMES("-v", "-V", "-version", "-help", "-time-trace*"), LOCAL(measures)},
    {NAMES("-verbose", "-stats", "-debug"), EQUALS, LOCAL(measures)},
    {NAMES("-incremental*"), LOCAL("updates its output in place")},
    {NAMES("-save-temps", "-save-temps=*", "-plugin-opt=save-temps"),
     LOCAL("keeps temporary files")},
    {NAMES("-thinlto-cache-dir"), LONG, LOCAL(shares_files)},
    {NAMES("-plugin-opt=cache-dir"), EQUALS, LOCAL(shares_files)},
    {NAMES("-o"), NEXT, DOES(NAMES_OBJECT)},
    {NAMES("-output"), LONG, DOES(NAMES_OBJECT)},
    {NAMES("-Map", "-dependency-file", "-out-implib", "-output-def", "-print-symbol-counts"),
     LONG, DOES(NAMES_OUTPUT)},
    {NAMES("-print-archive-stats", "-why-extract"), EQUALS, DOES(NAMES_OUTPUT)},
    {NAMES("-l"), SHORT, DOES(NAMES_LIBRARY)},
    {NAMES("-library"), LONG, DOES(NAMES_LIBRARY)},
    {NAMES("-L"), SHORT, DOES(NAMES_LIBRARY_DIR)},
    {NAMES("-library-path"), LONG, DOES(NAMES_LIBRARY_DIR)},
    {NAMES("-R"), SHORT, DOES(NAMES_RUN_PATH)},
    {NAMES("-rpath", "-rpath-link"), LONG, DOES(NAMES_RUN_PATH)},
    {NAMES("-sysroot"), LONG, DOES(NAMES_DIR)},
    {NAMES("-T"), SHORT, DOES(NAMES_LINK_INPUT)},
    {NAMES("-script", "-default-script", "-version-script", "-dynamic-list",
     "-export-dynamic-symbol-list", "-just-symbols", "-retain-symbols-file",
     "-symbol-ordering-file", "-section-ordering-file", "-call-graph-ordering-file"),
     LONG, DOES(NAMES_LINK_INPUT)},
    {NAMES("-plugin", "-load-pass-plugin"), LONG, DOES(NAMES_INPUT), SETS(CC_OTHER_CODE)},
    {NAMES("-h", "-soname", "-dynamic-linker", "-exclude-libs", "-plugin-opt", "-mllvm", "-e", "-m",
     "-u", "-z"), NEXT},
    {0},
};
/* clang-format on */

/* How much of `word` the name covers; 0 if it does not fit. */
static size_t match(const char *name, unsigned form, const char *word)
{
    size_t length = 0;
    for (; name[length] && name[length] != '*'; length++)
        if (name[length] != word[length])
            return 0;
    bool fits = name[length] || !word[length] || (form & VALUE_JOINED) ||
                (word[length] == '=' && (form & VALUE_EQUALS));
    return fits ? length : 0;
}

struct option_name {
    const struct gcc_option *option;
    const char *name;
};

struct option_names {
    VEC(struct option_name) list;
    bool is_made;
};

/* In the table's order, the names that a word may fit if `letter` follows its dash. */
static const struct option_names *names_for(enum dialect dialect, char letter)
{
    static const struct gcc_option *const tables[DIALECT_COUNT] = {
        [DIALECT_DRIVER] = driver_options,     [DIALECT_PREPROCESSOR] = preprocessor_options,
        [DIALECT_FRONTEND] = frontend_options, [DIALECT_ASSEMBLER] = assembler_options,
        [DIALECT_LLVM] = llvm_options,         [DIALECT_LINKER] = linker_options,
    };
    static struct option_names index[DIALECT_COUNT][UINT8_MAX + 1];
    struct option_names *names = &index[dialect][(uint8_t)letter];
    for (const struct gcc_option *option = tables[dialect]; !names->is_made && option->names;
         option++)
        for (const char *const *name = option->names; *name; name++)
            if (option->is_feature ? letter == 'f'
                                   : (*name)[1] == letter || strchr("*", (*name)[1]))
                VEC_PUSH(names->list, ((struct option_name){option, *name}));
    names->is_made = true;
    return names;
}

/* Sets the option, its name and a value within the word, if the table has it. */
static bool find_in(enum dialect dialect, const char *word, struct gcc_arg *arg)
{
    const struct option_names *names = names_for(dialect, word[1]);
    size_t feature_at = text_starts_with(word, "-fno-") ? 5 : 2, longest = 0;
    for (size_t i = 0; i < names->list.count; i++) {
        const struct option_name *named = &names->list.items[i];
        size_t start = named->option->is_feature ? feature_at : 0;
        size_t length = match(named->name, named->option->form, word + start);
        if (length && start + length > longest) {
            longest = start + length;
            arg->option = *named->option;
            arg->name = named->name;
        }
    }
    if (arg->option.form && word[longest])
        arg->value = word + longest + !(arg->option.form & VALUE_JOINED);
    return longest;
}

static bool find(enum dialect dialect, const char *word, struct gcc_arg *arg)
{
    bool adds_to_driver = dialect == DIALECT_PREPROCESSOR || dialect == DIALECT_FRONTEND;
    word += dialect == DIALECT_LINKER && word[1] == '-';
    return find_in(dialect, word, arg) || (adds_to_driver && find_in(DIALECT_DRIVER, word, arg));
}

/* gcc reads an unknown --name as -fname. clang does not, so only the plan goes by that. */
static void find_respelled(enum dialect dialect, const char *word, struct gcc_arg *arg)
{
    char *respelled = mem_format("-f%s", word + 2);
    find(dialect, respelled, arg);
    if (arg->value)
        arg->value = word + (arg->value - respelled);
    arg->option.key_kind = ARG_UNKNOWN;
    arg->option.stamps_time = arg->option.crosses_joined = false;
    free(respelled);
}

struct gcc_arg gcc_read_arg(enum dialect dialect, char *const *words, size_t at)
{
    const char *word = words[at];
    struct gcc_arg arg = {.word = word, .last = at, .is_operand = word[0] != '-' || !word[1]};
    if (arg.is_operand)
        return arg;
    bool is_known = find(dialect, word, &arg);
    if (!is_known && word[1] == '-' && dialect != DIALECT_LINKER)
        find_respelled(dialect, word, &arg);
    if (!arg.value && (arg.option.form & VALUE_NEXT) && words[at + 1])
        arg.value = words[++arg.last];
    return arg;
}
