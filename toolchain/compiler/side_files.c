#include "toolchain/compiler/side_files.h"

#include <string.h>

#include "base/mem.h"
#include "toolchain/compiler/gcc_options.h"
#include "toolchain/policy/language.h"

static const struct {
    enum cc_flag wish;
    const char *suffixes;
} kinds[] = {
    {CC_SPLIT_DWARF, ".dwo "},
    {CC_COVERAGE, ".gcno .gcda "}, /* gcc removes stale counts */
    {CC_STACK_USAGE, ".su "},
    {CC_CALL_GRAPH, ".ci "},
    {CC_DUMPS, ".gkd "},
    {CC_OPTIMISATION_RECORD, ".opt.yaml .opt.bitstream .opt-record.json.gz "},
    {CC_DIAGNOSTICS_FILE, ".sarif .gcc.json "},
};

/* Such as ".005t.original" or ".015t.cfg.dot". */
static bool is_dump(const char *suffix)
{
    if (suffix[0] != '.' || strspn(suffix + 1, "0123456789") != 3)
        return false;
    const char *kind = suffix + 4;
    if (!kind[0] || !strchr("tirl", kind[0]) || kind[1] != '.')
        return false;
    const char *pass = kind + 2, *end = pass + strcspn(pass, "./");
    return end > pass && (!*end || !strcmp(end, ".dot"));
}

bool side_files_wished(unsigned flags)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (flags & kinds[i].wish)
            return true;
    return false;
}

bool side_files_allow(unsigned flags, const char *suffix)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((flags & kinds[i].wish) && language_lists_suffix(kinds[i].suffixes, suffix))
            return true;
    return (flags & CC_DUMPS) && is_dump(suffix);
}
