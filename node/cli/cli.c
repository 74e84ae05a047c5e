#include "node/cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/path.h"
#include "base/str.h"
#include "node/build/recipe_line.h"
#include "node/cli/commands.h"
#include "node/config/suggest.h"
#include "node/daemon/work.h"
#include "node/predict/dry_run.h"
#include "node/preload/environment.h"
#include "node/wrapper/wrapper.h"
#include "toolchain/sandbox/supervisor.h"

#define EXIT_NOT_FOUND 127

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

static int run_command(const struct cli_command *command, int argc, char **argv)
{
    bool wants_help = false;
    for (int i = 1; command->details && i < argc; i++)
        wants_help |= asks_for_help(argv[i]);
    int status = EXIT_SUCCESS;
    if (wants_help)
        command_print_help(command);
    else
        status = command->run(argc, argv);
    /* A key or a code that did not reach its file must not pass for success. */
    if (!status && command->details && (fflush(stdout) || ferror(stdout)))
        return cli_complain(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return status;
}

static bool is_on_path(const char *name)
{
    const char *dir = getenv("PATH");
    if (!dir)
        dir = "/bin:/usr/bin";
    for (;; dir++) {
        char path[LIMIT_PATH];
        int length = (int)strcspn(dir, ":");
        if (text_format(path, sizeof path, "%.*s%s%s", length, dir, length ? "/" : "", name) &&
            !access(path, F_OK))
            return true;
        dir += length;
        if (!*dir)
            return false;
    }
}

static int refuse_word(const char *word)
{
    struct suggestion suggestion = {.typed = word};
    for (const struct cli_command *command = commands_table; command->name; command++)
        suggest_candidate(&suggestion, command->name);
    if (suggestion.closest)
        return cli_complain(EXIT_NOT_FOUND,
                            "unknown command or compiler '%s'; did you mean `mesh %s`?", word,
                            suggestion.closest);
    return cli_complain(EXIT_NOT_FOUND, "unknown command or compiler '%s'; see `mesh help`", word);
}

static const char *spell_out(const char *word)
{
    if (asks_for_help(word))
        return "help";
    return !strcmp(word, "--version") ? "version" : word;
}

/* Every compile passes through here, so nothing is set up on the way to the wrapper. */
int cli_main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_USAGE;
    if (argc == 2 && !strcmp(argv[1], WORK_SUPERVISOR_ARGUMENT))
        return supervisor_main();
    if (argc == 2 && !strcmp(argv[1], DRY_RUN_ARGUMENT))
        dry_run_main();
    if (!text_starts_with(path_name(argv[0]), "mesh"))
        return wrapper_main(argv);
    if (argc == 1)
        return command_help(argc, argv);
    if (!strcmp(argv[1], ARGUMENT_RECIPE))
        return recipe_line_main(argv + 2);

    const char *word = spell_out(argv[1]);
    const struct cli_command *command = commands_find(word);
    if (command)
        return run_command(command, argc - 1, argv + 1);
    if (word[0] == '-')
        return cli_complain(EXIT_USAGE, "unknown flag '%s'; see `mesh help`", word);
    if (!word[0] || (!strchr(word, '/') && !is_on_path(word)))
        return refuse_word(word);
    return wrapper_main(argv + 1);
}
