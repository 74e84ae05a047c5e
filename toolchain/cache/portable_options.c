#include "toolchain/cache/portable_options.h"

#include <string.h>

#include "base/str.h"

static const char generic[] =
    "-O -O0 -O1 -O2 -O3 -Os -Oz -Og -Ofast -g0 -w -ansi -pedantic -pedantic-errors -std=* "
    "-stdlib=* -pthread -nostdinc -nostdinc++ -nostdlibinc -nobuiltininc -undef -trigraphs -p -pg "
    "-Qunused-arguments -no-canonical-prefixes -integrated-as --target=* --param=* -gcolumn-info "
    "-gno-column-info -gstrict-dwarf -gno-strict-dwarf -gno-record-gcc-switches "
    /* For the linker, but often given to every command */
    "-nostdlib -nostartfiles -nodefaultlibs -static -static-lib* -shared -pie -no-pie -rdynamic "
    "-s ";

/* After -f or -fno-. */
static const char features[] =
    /* The language */
    "asm builtin builtin-* freestanding hosted common gnu89-inline gnu-keywords ms-extensions "
    "plan9-extensions signed-char unsigned-char signed-bitfields unsigned-bitfields short-enums "
    "short-wchar pack-struct* dollars-in-identifiers lax-vector-conversions* permissive blocks "
    "exceptions cxx-exceptions non-call-exceptions rtti threadsafe-statics use-cxa-atexit char8_t "
    "coroutines coroutines-ts concepts sized-deallocation aligned-new* aligned-allocation "
    "elide-constructors check-new operator-names access-control implicit-templates "
    "implicit-inline-templates template-depth* constexpr-* bracket-depth=* abi-version=* "
    "enforce-eh-specs ext-numeric-literals openmp-simd objc-exceptions objc-arc "
    "constant-string-class=* gnu-runtime "
    /* What may be assumed */
    "strict-* wrapv wrapv-pointer trapv delete-null-pointer-checks allow-store-data-races "
    "aggressive-loop-optimizations finite-loops lifetime-dse* semantic-interposition fast-math "
    "math-errno signed-zeros trapping-math rounding-math signaling-nans finite-math-only "
    "unsafe-math-optimizations associative-math reciprocal-math fp-contract=* fp-model=* "
    "excess-precision=* float-store cx-limited-range cx-fortran-rules single-precision-constant "
    /* Optimisation */
    "inline inline-functions* inline-small-functions inline-limit* inline-atomics early-inlining "
    "partial-inlining keep-inline-functions keep-static-* unroll-loops unroll-all-loops peel-loops "
    "unswitch-loops split-loops split-paths split-wide-types move-loop-invariants tracer web "
    "vectorize slp-vectorize vect-cost-model* tree-* loop-* gcse* sched-pressure schedule-insns* "
    "ipa-cp* ipa-sra ipa-ra ipa-icf* ipa-pta ipa-pure-const ipa-reference ipa-vrp ipa-modref "
    "align-* reorder-* toplevel-reorder unit-at-a-time optimize-sibling-calls optimize-strlen "
    "omit-frame-pointer jump-tables conserve-stack defer-pop merge-constants merge-all-constants "
    "devirtualize* expensive-optimizations rename-registers peephole* prefetch-loop-arrays "
    "crossjumping if-conversion* thread-jumps shrink-wrap* strength-reduce caller-saves dce dse "
    "guess-branch-probability predictive-commoning printf-return-value stack-reuse=* "
    "isolate-erroneous-paths-* min-function-alignment=* "
    /* Code and sections */
    "pic PIC pie PIE plt visibility* function-sections data-sections zero-initialized-in-bss ident "
    "asynchronous-unwind-tables unwind-tables dwarf2-cfi-asm tls-model=* addrsig use-init-array "
    "gnu-unique weak fixed-* call-saved-* call-used-* reg-struct-return pcc-struct-return "
    "leading-underscore direct-access-external-data integrated-as patchable-function-entry=* "
    /* Hardening */
    "stack-protector* stack-clash-protection stack-check* cf-protection* zero-call-used-regs=* "
    "trivial-auto-var-init=* zero-init-padding-bits=* "
    /* The detail of debug information */
    "var-tracking* eliminate-unused-debug-* standalone-debug limit-debug-info "
    /* Messages */
    "diagnostics-color* color-diagnostics diagnostics-show-option diagnostics-show-caret "
    "caret-diagnostics diagnostics-urls=* diagnostics-plain-output show-column max-errors=* "
    "error-limit=* template-backtrace-limit=* macro-backtrace-limit=* message-length=0 ";

/* After -fno- alone. */
static const char refusals[] = "lto fat-lto-objects sanitize* profile-arcs test-coverage openmp "
                               "canonical-system-headers record-gcc-switches ";

/* These begin like a processor's option, but are none, or take the next word. */
static const char not_for_the_processor[] =
    "-mllvm* -mmlir* -module* -mlink* -main* -multi* -migrate* -mt-migrate* -meabi -mthread-model ";

static const char for_the_assembler[] = "--noexecstack --fatal-warnings --no-warn -W --32 --64 "
                                        "--divide -m* ";
static const char for_the_preprocessor[] = "-D_* -U_* ";

static const char debug[] = "-g -g1 -g2 -g3 -ggdb -ggdb1 -ggdb2 -ggdb3 -gdwarf -gdwarf-2 -gdwarf-3 "
                            "-gdwarf-4 -gdwarf-5 -gline-tables-only -gsplit-dwarf ";

static const char sanitizers[] = "address undefined leak thread ";

static const char variables[] =
    "SOURCE_DATE_EPOCH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH "
    "OBJCPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH LANG LANGUAGE LC_* LOCPATH LOCALE_ARCHIVE* "
    "NLSPATH TZ TZDIR POSIXLY_CORRECT CLANG_NO_DEFAULT_CONFIG ";

bool harmless_list_has(const char *list, const char *name, size_t length)
{
    for (const char *end; (end = strchr(list, ' ')); list = end + 1) {
        bool is_prefix = end[-1] == '*';
        size_t size = (size_t)(end - list) - is_prefix;
        if ((is_prefix ? length >= size : length == size) && !memcmp(list, name, size))
            return true;
    }
    return false;
}

static bool has(const char *list, const char *name)
{
    return harmless_list_has(list, name, strlen(name));
}

/* `names` has commas between. */
static bool has_all(const char *list, const char *names)
{
    for (size_t length;; names += length + 1) {
        length = strcspn(names, ",");
        if (!harmless_list_has(list, names, length))
            return false;
        if (!names[length])
            return true;
    }
}

bool harmless_option(const char *arg)
{
    if (text_starts_with(arg, "-Wl,"))
        return true;
    if (strchr(arg, '/'))
        return false;
    if (text_starts_with(arg, "-Wa,"))
        return has_all(for_the_assembler, arg + strlen("-Wa,"));
    if (text_starts_with(arg, "-Wp,"))
        return has_all(for_the_preprocessor, arg + strlen("-Wp,"));
    if (text_starts_with(arg, "-W"))
        return true;
    if (text_starts_with(arg, "-fno-"))
        return has(features, arg + strlen("-fno-")) || has(refusals, arg + strlen("-fno-"));
    if (text_starts_with(arg, "-f"))
        return has(features, arg + strlen("-f"));
    if (text_starts_with(arg, "-m"))
        return !has(not_for_the_processor, arg);
    return has(generic, arg);
}

bool harmless_but_for_debug(const char *arg)
{
    return has(debug, arg);
}

bool harmless_but_for_paths(const char *arg)
{
    return text_starts_with(arg, "-fsanitize=") && has_all(sanitizers, arg + strlen("-fsanitize="));
}

bool harmless_variable(const char *entry)
{
    return harmless_list_has(variables, entry, strcspn(entry, "="));
}
