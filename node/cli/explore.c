/* mesh explore: lists, starts and releases nodes on other machines. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/cli/commands.h"
#include "node/cli/explore_launch.h"
#include "node/config/config.h"
#include "node/explore/protocol.h"
#include "node/host/daemonize.h"

#define WAIT_SECONDS 10
#define RELEASE_WAIT_MS 20000
#define RETRY_MS 50

struct explore_options {
    struct launch_options launch;
    struct strings names; /* hosts, or what to release; borrowed, as are launch.options */
    uint32_t jobs, wait_seconds;
    bool releases, wants_json;
};

/* The node's list */

/* Zero it to start, and free its items to end. */
struct explore_list {
    struct control_explored_node *items;
    size_t count, capacity;
};

/* Replaces the list. With `targets`, first releases those; an empty list of them means all. */
static int fetch(struct explore_list *list, const struct strings *targets)
{
    struct control_call call = {0};
    struct err err;
    if (targets)
        CONTROL_BEGIN(&call.request, control_release, .targets = *targets);
    else
        control_begin(&call.request, CONTROL_EXPLORED);
    int status = control_call(&call, control_connect(&err), &err);
    const wire_value *rows = WIRE_READ(control_explored_reply, call.reply).explored;
    list->count = 0;
    for (size_t i = 0; i < wire_count(rows); i++)
        VEC_PUSH(*list, WIRE_READ(control_explored_node, wire_at(rows, i)));
    control_call_free(&call);
    return status ? cli_request_failed(&err) : EXIT_SUCCESS;
}

static void print_json(const struct explore_list *list)
{
    json_t *json = json_object(), *explored = json_put(json, "explored", json_array());
    for (size_t i = 0; i < list->count; i++) {
        const struct control_explored_node *row = &list->items[i];
        json_t *node = json_put(explored, NULL, json_object());
        json_put_text(node, "engine", row->engine);
        json_put_text(node, "target", row->target);
        json_put_text(node, "state", row->state);
        json_put_text(node, "name", row->name);
        json_put_text(node, "detail", row->detail);
        json_put_uint(node, "slots", row->slots);
        json_put_uint(node, "free_mb", row->free_mb);
    }
    cli_print_json(json);
}

static void print_table(const struct explore_list *list)
{
    int engine = (int)strlen("ENGINE"), target = (int)strlen("TARGET"), name = (int)strlen("NAME");
    if (!list->count) {
        puts("Nothing is explored; see `mesh help explore`.");
        return;
    }
    for (size_t i = 0; i < list->count; i++) {
        engine = MAX_OF(engine, (int)strlen(list->items[i].engine));
        target = MAX_OF(target, (int)strlen(list->items[i].target));
        name = MAX_OF(name, (int)strlen(list->items[i].name));
    }
    printf("%-*s  %-*s  STATE     %-*s  SLOTS\n", engine, "ENGINE", target, "TARGET", name, "NAME");
    for (size_t i = 0; i < list->count; i++) {
        const struct control_explored_node *row = &list->items[i];
        printf("%-*s  %-*s  %-8s  %-*s  %5u%s%s\n", engine, row->engine, target, row->target,
               row->state, name, row->name[0] ? row->name : "-", row->slots,
               row->detail[0] ? "  " : "", row->detail);
    }
}

/* Releasing */

static bool is_listed(const struct explore_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i].engine, name) || !strcmp(list->items[i].target, name))
            return true;
    return false;
}

static size_t count_leaving(const struct explore_list *list)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += !strcmp(list->items[i].state, "leaving");
    return count;
}

static int release(struct explore_list *list, const struct strings *names)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < names->count; i++)
        if (!is_listed(list, names->items[i]))
            status = cli_complain(EXIT_FAILURE, "'%s' is not explored", names->items[i]);
    if (status || fetch(list, names))
        return EXIT_FAILURE;

    size_t count = count_leaving(list);
    uint64_t deadline = clock_ms() + RELEASE_WAIT_MS;
    while (count_leaving(list) && clock_ms() < deadline) {
        poll(NULL, 0, RETRY_MS);
        if (fetch(list, NULL))
            return EXIT_FAILURE;
    }

    /* Releasing forgets earlier failures, so those that are listed now are its own. */
    for (size_t i = 0; i < list->count; i++) {
        const struct control_explored_node *row = &list->items[i];
        bool is_leaving = !strcmp(row->state, "leaving");
        bool is_named = !names->count || strings_contain(names, row->engine) ||
                        strings_contain(names, row->target);
        if (is_named && (is_leaving || !strcmp(row->state, "failed")))
            status = cli_complain(EXIT_FAILURE, "%s %s: %s", row->engine, row->target,
                                  is_leaving ? "it has yet to leave" : row->detail);
    }
    if (!status)
        printf("Released %zu node%s.\n", count, text_plural(count));
    return status;
}

/* Starting */

static int choose_scheduler(struct explore_options *options, struct config *config,
                            struct strings *templates, struct err *err)
{
    int status = config_load_standard(config, err);
    for (int rank = 0; rank < CONFIG_RANKS; rank++)
        for (size_t i = 0; i < config->sources[rank].layer.templates.count; i++)
            strings_add(templates, config->sources[rank].layer.templates.items[i]);
    if (status || launch_choose_scheduler(&options->launch, templates, err))
        return -1;
    if (options->names.count)
        return err_set(err, "unexpected argument '%s'; a scheduler's own options go after `--`",
                       options->names.items[0]);
    return options->jobs ? 0 : err_set(err, "say how many jobs to submit, with -n N");
}

static int check_hosts(struct explore_options *options, struct err *err)
{
    if (options->jobs)
        return err_set(err, "-n is for schedulers; ssh starts one node on each host");
    if (!options->names.count || options->names.count > LIMIT_REMOTE_NODES)
        return err_set(err, "name 1 to %d hosts: mesh explore ssh HOST...", LIMIT_REMOTE_NODES);
    for (size_t i = 0; i < options->names.count; i++)
        if (!options->names.items[i][0] || strlen(options->names.items[i]) >= LIMIT_HOST)
            return err_set(err, "a host's name is 1 to %d bytes", LIMIT_HOST - 1);
    /* Several prompts on one terminal could not be told apart. */
    options->launch.may_prompt = options->names.count == 1 && isatty(STDIN_FILENO);
    return 0;
}

static int start(struct explore_options *options, struct explore_list *list)
{
    struct config config = {0};
    struct strings templates = {0};
    struct err err;
    int failed = strcmp(options->launch.engine, "ssh")
                     ? choose_scheduler(options, &config, &templates, &err)
                     : check_hosts(options, &err);
    /* The list is fetched only to learn that a node is running. */
    int status = failed ? cli_complain(EXIT_USAGE, "%s", err.text) : fetch(list, NULL);
    if (!status) {
        int failures = launch_all(&options->launch, &options->names, options->jobs,
                                  options->wait_seconds, &err);
        if (failures)
            status = failures < 0 ? cli_fail(&err) : EXIT_FAILURE;
    }
    strings_free(&templates);
    config_free(&config);
    return status;
}

/* Arguments */

static int read_options(struct explore_options *options, int argc, char **argv)
{
    struct launch_options *launch = &options->launch;
    bool starts = false;
    const struct flag flags[] = {
        {"release", .is_given = &options->releases},
        {"json", .is_given = &options->wants_json},
        {"n", &starts, "N", .parse = units_parse_count, 1, LIMIT_REMOTE_NODES, &options->jobs},
        {"slots", &starts, "N", .parse = units_parse_count, 1, LIMIT_SLOTS, &launch->slots},
        {"memory", &starts, "SIZE", .parse = units_parse_mb, 128, UINT32_MAX, &launch->memory_mb},
        {"wait", &starts, "DURATION", .parse = units_parse_seconds, 0, DAY, &options->wait_seconds},
        {0}};
    bool starts_with_flag = argc > 1 && argv[1][0] == '-';
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    launch->options = strings_borrow(argv + MIN_OF(own + 1, argc));
    struct err err;
    if (flags_parse(own, argv, flags, FLAGS_ANY_OPERANDS,
                    "options for ssh or the scheduler go after `--`", &err) < 0)
        return cli_complain(EXIT_USAGE, "%s", err.text);
    launch->engine = options->releases && starts_with_flag ? NULL : argv[1];
    options->names = strings_borrow(argv + (launch->engine ? 2 : 1));
    if ((launch->engine != NULL) + options->releases + options->wants_json > 1 ||
        (!launch->engine && (starts || launch->options.count)))
        return cli_complain(EXIT_USAGE, "name ssh or a scheduler, or give one of --release and "
                                        "--json; see `mesh help explore`");
    return 0;
}

int command_explore(int argc, char **argv)
{
    daemon_fill_standard_streams();
    if (argc == 2 && !strcmp(argv[1], EXPLORE_IDENTIFY))
        return puts(EXPLORE_RELEASE) < 0;
    if (argc > 1 && !strcmp(argv[1], EXPLORE_REMOTE_NODE))
        return explore_remote_main(argv[2]);
    struct explore_options options = {.wait_seconds = WAIT_SECONDS};
    struct explore_list list = {0};
    if (read_options(&options, argc, argv))
        return EXIT_USAGE;
    int status = options.launch.engine ? start(&options, &list) : fetch(&list, NULL);
    if (!status && options.releases)
        status = release(&list, &options.names);
    else if (!status && !options.launch.engine)
        (options.wants_json ? print_json : print_table)(&list);
    free(list.items);
    return status;
}
