#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/cli/commands.h"
#include "node/config/config.h"

static void print_overview(void)
{
    puts("usage: mesh COMMAND [ARGUMENT...]\n"
         "       mesh COMPILER [ARGUMENT...]\n\n"
         "Turns a room of Linux PCs into one build machine.\n");
    for (const struct cli_command *command = commands_table; command->name; command++)
        printf("  %-10s %s\n", command->name, command->summary);
    printf("  %-10s %s\n", "COMPILER", "compile on the mesh: cc, c++, gcc, clang or any other");
    puts("\nExample:\n"
         "  mesh up            # on every PC\n"
         "  mesh build make    # on any of them\n\n"
         "`mesh help COMMAND` says more.");
}

static void print_compiler_help(void)
{
    puts("usage: mesh COMPILER [ARGUMENT...]\n\n"
         "Runs the compiler on whichever PC has a free core, with the result it would give here.\n"
         "With no node, or with MESH=off, it just runs the compiler.\n\n"
         "Example:\n"
         "  make -j\"$(mesh jobs)\" CC=\"mesh cc\" CXX=\"mesh c++\"");
}

static void print_settings(void)
{
    putchar('\n');
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        char flag[64];
        text_format(flag, sizeof flag, "--%s %s", setting->key,
                    setting->value_name ? setting->value_name : "");
        if (!(setting->traits & SETTING_RULE))
            printf("  %-22s %s\n", flag, setting->help);
    }
    puts("\nEach of these is also a key in ~/.config/mesh/" CONFIG_FILE_NAME
         ", which flags win over,\n"
         "and in the administrator's " CONFIG_ADMIN_PATH ", which wins over flags.\n\n"
         "  --check                print the settings that would apply, and start nothing\n"
         "  --system               be the system service, which lends the PC for all its users\n"
         "  --guest                borrow through that service; the first compile does this");
}

void command_print_help(const struct cli_command *command)
{
    printf("usage: mesh %s%s%s\n       %s\n\n%s\n", command->name, command->arguments[0] ? " " : "",
           command->arguments, command->summary, command->details);
    if (command->run == command_up)
        print_settings();
    printf("\nExample:\n  %s\n", command->example);
}

int command_help(int argc, char **argv)
{
    if (argc > 2)
        return command_refuse_argument("help", argv[2]);
    const struct cli_command *command = argc > 1 ? commands_find(argv[1]) : NULL;
    if (argc == 1)
        print_overview();
    else if (command && !command->details)
        return command->run(2, (char *[]){argv[1], "--help", NULL});
    else if (command)
        command_print_help(command);
    else if (!strcmp(argv[1], "cc") || !strcmp(argv[1], "c++") || !strcmp(argv[1], "COMPILER"))
        print_compiler_help();
    else
        return cli_complain(EXIT_USAGE, "there is no command '%s'; see `mesh help`", argv[1]);
    return EXIT_SUCCESS;
}

int command_version(int argc, char **argv)
{
    if (argc > 1)
        return command_refuse_argument("version", argv[1]);
    puts("mesh " MESH_VERSION);
    return EXIT_SUCCESS;
}
