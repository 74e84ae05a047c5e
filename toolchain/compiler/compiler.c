#include "toolchain/compiler/compiler.h"

#include "base/word_list.h"
#include "toolchain/policy/language.h"

const char *command_source(char **argv)
{
    for (size_t i = 1; argv[i]; i++)
        if (argv[i][0] != '-' && !word_is_in(argv[i - 1], "-o -include -MF -MT -MQ") &&
            word_is_in(language_suffix(argv[i]),
                       ".c .cc .cp .cpp .cxx .c++ .C .CPP .cppm .i .ii .m .mm .s .S .sx"))
            return argv[i];
    return NULL;
}

const char *command_output(char **argv)
{
    const char *output = "";
    for (size_t i = 1; argv[i]; i++)
        if (!strcmp(argv[i - 1], "-o"))
            output = argv[i];
    return output;
}

bool command_compiles(char **argv)
{
    bool compiles = command_source(argv) != NULL;
    for (size_t i = 1; argv[i]; i++) {
        if (word_is_in(argv[i], "-E -M -MM"))
            return false;
        compiles = compiles || word_is_in(argv[i], "-c -S");
    }
    return compiles;
}
