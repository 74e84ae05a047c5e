#include "toolchain/compiler/side_files.h"

#include <string.h>

#include "base/mem.h"
#include "toolchain/policy/language.h"
#include "toolchain/compiler/options.h"

static const struct {
    enum wish wish;
    const char *suffixes;
} kinds[] = {
    {WISH_SPLIT_DWARF, ".dwo "},
    {WISH_COVERAGE, ".gcno .gcda "}, /* gcc removes stale counts */
    {WISH_STACK_USAGE, ".su "},
    {WISH_CALL_GRAPH, ".ci "},
    {WISH_DUMPS, ".gkd "},
    {WISH_OPTIMISATION_RECORD, ".opt.yaml .opt.bitstream .opt-record.json.gz "},
    {WISH_DIAGNOSTICS_FILE, ".sarif .gcc.json "},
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

bool side_files_wished(unsigned wishes)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (wishes & kinds[i].wish)
            return true;
    return false;
}

bool side_files_allow(unsigned wishes, const char *suffix)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((wishes & kinds[i].wish) && language_lists_suffix(kinds[i].suffixes, suffix))
            return true;
    return (wishes & WISH_DUMPS) && is_dump(suffix);
}
