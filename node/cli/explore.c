/* mesh explore. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/cli/commands.h"
#include "node/config/config.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/daemon/remote_node.h"
#include "node/explore/launch_all.h"
#include "node/explore/protocol.h"
#include "node/host/daemonize.h"
#include "node/proto/control.h"

#define WAIT_SECONDS 10
#define RELEASE_WAIT_MS 20000
#define RETRY_MS 50

struct explore_options {
    struct launch_options launch;
    struct strings names; /* hosts, or what to release */
    uint32_t jobs, wait_seconds;
    bool releases, wants_json, has_start_flag;
};

/* The node's list */

struct explore_list {
    struct buf bytes;
    struct wire_doc doc;
    const wire_value *rows;
};

static int fetch(struct explore_list *listing, unsigned type, const struct strings *targets,
                 struct err *err)
{
    struct buf request = {0};
    struct wire_out out = control_begin(&request, type);
    if (targets)
        wire_put_strings(&out, "targets", targets);
    *listing = (struct explore_list){0};
    int status = control_call(buf_span(&request), &listing->bytes, &listing->doc, err);
    buf_free(&request);
    if (status)
        buf_free(&listing->bytes);
    else
        listing->rows = wire_get(&listing->doc.root, "explored");
    return status;
}

static void listing_free(struct explore_list *listing)
{
    wire_doc_free(&listing->doc);
    buf_free(&listing->bytes);
}

struct explore_row {
    char engine[LIMIT_NAME], target[LIMIT_HOST], state[16], name[LIMIT_NAME], detail[LIMIT_REASON];
    uint32_t slots, free_mb;
};

static struct explore_row row_at(const struct explore_list *listing, size_t index)
{
    const wire_value *map = wire_at(listing->rows, index);
    struct explore_row row = {.slots = wire_u32(map, "slots"), .free_mb = wire_u32(map, "free_mb")};
    wire_text(map, "engine", row.engine, sizeof row.engine);
    wire_text(map, "target", row.target, sizeof row.target);
    wire_text(map, "state", row.state, sizeof row.state);
    wire_text(map, "name", row.name, sizeof row.name);
    wire_text(map, "detail", row.detail, sizeof row.detail);
    return row;
}

static void print_json(const struct explore_list *listing)
{
    struct buf json = {0};
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct explore_row row = row_at(listing, i);
        const char *fields[][2] = {{"engine", row.engine},
                                   {"target", row.target},
                                   {"state", row.state},
                                   {"name", row.name},
                                   {"detail", row.detail}};
        buf_printf(&json, "%s{", i ? ", " : "");
        for (size_t j = 0; j < COUNT_OF(fields); j++) {
            buf_printf(&json, "\"%s\": ", fields[j][0]);
            text_append_json(&json, fields[j][1]);
            buf_printf(&json, ", ");
        }
        buf_printf(&json, "\"slots\": %u, \"free_mb\": %u}", row.slots, row.free_mb);
    }
    printf("{\"explored\": [%s]}\n", buf_text(&json));
    buf_free(&json);
}

static void print_table(const struct explore_list *listing)
{
    int engine = (int)strlen("ENGINE"), target = (int)strlen("TARGET"), name = (int)strlen("NAME");
    if (!wire_count(listing->rows)) {
        puts("Nothing is explored; see `mesh help explore`.");
        return;
    }
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct explore_row row = row_at(listing, i);
        engine = MAX_OF(engine, (int)strlen(row.engine));
        target = MAX_OF(target, (int)strlen(row.target));
        name = MAX_OF(name, (int)strlen(row.name));
    }
    printf("%-*s  %-*s  STATE     %-*s  SLOTS\n", engine, "ENGINE", target, "TARGET", name, "NAME");
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct explore_row row = row_at(listing, i);
        printf("%-*s  %-*s  %-8s  %-*s  %5u%s%s\n", engine, row.engine, target, row.target,
               row.state, name, row.name[0] ? row.name : "-", row.slots, row.detail[0] ? "  " : "",
               row.detail);
    }
}

static int list(bool wants_json)
{
    struct explore_list listing;
    struct err err;
    if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
        return cli_request_failed(&err);
    (wants_json ? print_json : print_table)(&listing);
    listing_free(&listing);
    return EXIT_SUCCESS;
}

/* Releasing */

/* With NULL, any row. */
static bool is_named(const struct explore_row *row, const char *name)
{
    return !name || !strcmp(row->engine, name) || !strcmp(row->target, name);
}

static size_t count_rows(const struct explore_list *listing, const char *name, const char *state)
{
    size_t count = 0;
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct explore_row row = row_at(listing, i);
        count += is_named(&row, name) && (!state || !strcmp(row.state, state));
    }
    return count;
}

static int check_names(const struct strings *names)
{
    struct explore_list listing;
    struct err err;
    int status = EXIT_SUCCESS;
    if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
        return cli_request_failed(&err);
    for (size_t i = 0; i < names->count; i++)
        if (!count_rows(&listing, names->items[i], NULL))
            status = cli_complain(EXIT_FAILURE, "'%s' is not explored", names->items[i]);
    listing_free(&listing);
    return status;
}

/* Releasing forgets earlier failures, so those that are listed afterwards are its own. */
static int report_leftovers(const struct explore_list *listing, const struct strings *names)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct explore_row row = row_at(listing, i);
        bool is_leaving = !strcmp(row.state, "leaving");
        if ((is_leaving || !strcmp(row.state, "failed")) &&
            (!names->count || strings_contain(names, row.engine) ||
             strings_contain(names, row.target)))
            status = cli_complain(EXIT_FAILURE, "%s %s: %s", row.engine, row.target,
                                  is_leaving ? "it has yet to leave" : row.detail);
    }
    return status;
}

static int release(const struct strings *names)
{
    struct explore_list listing;
    struct err err;
    if (check_names(names))
        return EXIT_FAILURE;
    if (fetch(&listing, CONTROL_RELEASE, names, &err))
        return cli_request_failed(&err);
    size_t count = count_rows(&listing, NULL, "leaving");
    for (uint64_t deadline = clock_ms() + RELEASE_WAIT_MS;
         count_rows(&listing, NULL, "leaving") && clock_ms() < deadline;) {
        listing_free(&listing);
        poll(NULL, 0, RETRY_MS);
        if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
            return cli_request_failed(&err);
    }
    int status = report_leftovers(&listing, names);
    listing_free(&listing);
    if (!status)
        printf("Released %zu node%s.\n", count, count == 1 ? "" : "s");
    return status;
}

/* Starting */

static int choose_scheduler(struct explore_options *options, struct config *config,
                            struct strings *templates, struct err *err)
{
    char *user_path = config_user_path();
    int status = config_load(config, user_path, CONFIG_ADMIN_PATH, err);
    free(user_path);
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

static int launch(struct explore_options *options)
{
    struct explore_list listing;
    struct err err;
    if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
        return cli_request_failed(&err);
    listing_free(&listing);
    int failures =
        launch_all(&options->launch, &options->names, options->jobs, options->wait_seconds, &err);
    if (failures < 0)
        return cli_complain(EXIT_FAILURE, "%s", err.text);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int start(struct explore_options *options)
{
    struct config config = {0};
    struct strings templates = {0};
    struct err err;
    int status = strcmp(options->launch.engine, "ssh")
                     ? choose_scheduler(options, &config, &templates, &err)
                     : check_hosts(options, &err);
    status = status ? cli_complain(EXIT_USAGE, "%s", err.text) : launch(options);
    strings_free(&templates);
    config_free(&config);
    return status;
}

/* Arguments */

static int parse_count(const char *text, uint32_t most, uint32_t *out, struct err *err)
{
    unsigned long long number = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || number < 1 || number > most)
        return err_set(err, "'%s' is not a whole number from 1 to %u", text, most);
    *out = (uint32_t)number;
    return 0;
}

/* Reads the flag at argv[*index], and moves to its last argument. */
static int parse_flag(struct explore_options *options, char **argv, int *index)
{
    static const char *const flags[] = {"-n", "--slots", "--memory", "--wait"};
    const char *word = argv[*index];
    size_t length = word[1] == 'n' ? 2 : strcspn(word, "="), which = 0;
    while (which < COUNT_OF(flags) &&
           !span_equal(span_of(word, length), span_of_text(flags[which])))
        which++;
    if (which == COUNT_OF(flags))
        return cli_complain(EXIT_USAGE,
                            "unknown flag '%s'; options for ssh or the scheduler go "
                            "after `--`",
                            word);
    const char *value = word[length] ? word + length + (word[length] == '=') : argv[++*index];
    struct launch_options *launch = &options->launch;
    struct err err;
    int status = !value       ? err_set(&err, "it needs a value")
                 : which == 0 ? parse_count(value, LIMIT_REMOTE_NODES, &options->jobs, &err)
                 : which == 1 ? parse_count(value, LIMIT_SLOTS, &launch->slots, &err)
                 : which == 2 ? units_parse_mb(value, 128, UINT32_MAX, &launch->memory_mb, &err)
                              : units_parse_seconds(value, 0, DAY, &options->wait_seconds, &err);
    options->has_start_flag = true;
    return status ? cli_complain(EXIT_USAGE, "%s: %s", flags[which], err.text) : 0;
}

static int parse(struct explore_options *options, int argc, char **argv)
{
    int i = 1;
    for (; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (!strcmp(argv[i], "--release"))
            options->releases = true;
        else if (!strcmp(argv[i], "--json"))
            options->wants_json = true;
        else if (argv[i][0] != '-' && !options->launch.engine && !options->releases)
            options->launch.engine = argv[i];
        else if (argv[i][0] != '-')
            strings_add(&options->names, argv[i]);
        else if (parse_flag(options, argv, &i))
            return EXIT_USAGE;
    }
    while (++i < argc)
        strings_add(&options->launch.options, argv[i]);
    bool starts = options->launch.engine;
    if (starts + options->releases + options->wants_json > 1 ||
        (!starts && (options->has_start_flag || options->launch.options.count)))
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
        return remote_node_main(argv[2]);
    struct explore_options options = {.wait_seconds = WAIT_SECONDS};
    int status = parse(&options, argc, argv);
    if (!status)
        status = options.launch.engine ? start(&options)
                 : options.releases    ? release(&options.names)
                                       : list(options.wants_json);
    strings_free(&options.names);
    strings_free(&options.launch.options);
    return status;
}
