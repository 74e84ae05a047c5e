/* mesh explore. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/cli/commands.h"
#include "node/control/client.h"
#include "node/proto/control.h"
#include "node/explore/launch_all.h"
#include "node/daemon/remote_node.h"
#include "node/explore/protocol.h"
#include "node/config/config.h"
#include "node/host/daemonize.h"
#include "node/config/units.h"

#define WAIT_SECONDS 10
#define RELEASE_WAIT_MS 20000
#define RETRY_MS 50

struct wishes {
    struct expedition expedition;
    struct strings names; /* hosts, or what to release */
    uint32_t jobs, wait_seconds;
    bool releases, wants_json, has_start_flag;
};

/* The node's list */

struct listing {
    struct buf bytes;
    struct wire_doc doc;
    const wire_value *rows;
};

static int fetch(struct listing *listing, unsigned type, const struct strings *targets,
                 struct err *err)
{
    struct buf request = {0};
    struct wire_out out = control_begin(&request, type);
    if (targets)
        wire_put_strings(&out, "targets", targets);
    *listing = (struct listing){0};
    int status = control_call(buf_span(&request), &listing->bytes, &listing->doc, err);
    buf_free(&request);
    if (status)
        buf_free(&listing->bytes);
    else
        listing->rows = wire_get(&listing->doc.root, "explored");
    return status;
}

static void listing_free(struct listing *listing)
{
    wire_doc_free(&listing->doc);
    buf_free(&listing->bytes);
}

struct row {
    char engine[LIMIT_NAME], target[LIMIT_HOST], state[16], name[LIMIT_NAME], detail[LIMIT_REASON];
    uint32_t slots, free_mb;
};

static struct row row_at(const struct listing *listing, size_t index)
{
    const wire_value *map = wire_at(listing->rows, index);
    struct row row = {.slots = wire_u32(map, "slots"), .free_mb = wire_u32(map, "free_mb")};
    wire_text(map, "engine", row.engine, sizeof row.engine);
    wire_text(map, "target", row.target, sizeof row.target);
    wire_text(map, "state", row.state, sizeof row.state);
    wire_text(map, "name", row.name, sizeof row.name);
    wire_text(map, "detail", row.detail, sizeof row.detail);
    return row;
}

static void print_json(const struct listing *listing)
{
    struct buf json = {0};
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct row row = row_at(listing, i);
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

static void print_table(const struct listing *listing)
{
    int engine = (int)strlen("ENGINE"), target = (int)strlen("TARGET"), name = (int)strlen("NAME");
    if (!wire_count(listing->rows)) {
        puts("Nothing is explored; see `mesh help explore`.");
        return;
    }
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct row row = row_at(listing, i);
        engine = MAX_OF(engine, (int)strlen(row.engine));
        target = MAX_OF(target, (int)strlen(row.target));
        name = MAX_OF(name, (int)strlen(row.name));
    }
    printf("%-*s  %-*s  STATE     %-*s  SLOTS\n", engine, "ENGINE", target, "TARGET", name, "NAME");
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct row row = row_at(listing, i);
        printf("%-*s  %-*s  %-8s  %-*s  %5u%s%s\n", engine, row.engine, target, row.target,
               row.state, name, row.name[0] ? row.name : "-", row.slots, row.detail[0] ? "  " : "",
               row.detail);
    }
}

static int list(bool wants_json)
{
    struct listing listing;
    struct err err;
    if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
        return command_fail_to_ask(&err);
    (wants_json ? print_json : print_table)(&listing);
    listing_free(&listing);
    return EXIT_SUCCESS;
}

/* Releasing */

/* With NULL, any row. */
static bool is_named(const struct row *row, const char *name)
{
    return !name || !strcmp(row->engine, name) || !strcmp(row->target, name);
}

static size_t count_rows(const struct listing *listing, const char *name, const char *state)
{
    size_t count = 0;
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct row row = row_at(listing, i);
        count += is_named(&row, name) && (!state || !strcmp(row.state, state));
    }
    return count;
}

static int check_names(const struct strings *names)
{
    struct listing listing;
    struct err err;
    int status = EXIT_SUCCESS;
    if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
        return command_fail_to_ask(&err);
    for (size_t i = 0; i < names->count; i++)
        if (!count_rows(&listing, names->items[i], NULL))
            status = command_complain(EXIT_FAILURE, "'%s' is not explored", names->items[i]);
    listing_free(&listing);
    return status;
}

/* Releasing forgets earlier failures, so those that are listed afterwards are its own. */
static int report_leftovers(const struct listing *listing, const struct strings *names)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < wire_count(listing->rows); i++) {
        struct row row = row_at(listing, i);
        bool is_leaving = !strcmp(row.state, "leaving");
        if ((is_leaving || !strcmp(row.state, "failed")) &&
            (!names->count || strings_contain(names, row.engine) ||
             strings_contain(names, row.target)))
            status = command_complain(EXIT_FAILURE, "%s %s: %s", row.engine, row.target,
                                      is_leaving ? "it has yet to leave" : row.detail);
    }
    return status;
}

static int release(const struct strings *names)
{
    struct listing listing;
    struct err err;
    if (check_names(names))
        return EXIT_FAILURE;
    if (fetch(&listing, CONTROL_RELEASE, names, &err))
        return command_fail_to_ask(&err);
    size_t count = count_rows(&listing, NULL, "leaving");
    for (uint64_t deadline = clock_ms() + RELEASE_WAIT_MS;
         count_rows(&listing, NULL, "leaving") && clock_ms() < deadline;) {
        listing_free(&listing);
        poll(NULL, 0, RETRY_MS);
        if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
            return command_fail_to_ask(&err);
    }
    int status = report_leftovers(&listing, names);
    listing_free(&listing);
    if (!status)
        printf("Released %zu node%s.\n", count, count == 1 ? "" : "s");
    return status;
}

/* Starting */

static int choose_scheduler(struct wishes *wishes, struct config *config, struct strings *templates,
                            struct err *err)
{
    char *user_path = config_user_path();
    int status = config_load(config, user_path, CONFIG_ADMIN_PATH, err);
    free(user_path);
    for (int rank = 0; rank < CONFIG_RANKS; rank++)
        for (size_t i = 0; i < config->sources[rank].layer.templates.count; i++)
            strings_add(templates, config->sources[rank].layer.templates.items[i]);
    if (status || expedition_choose_scheduler(&wishes->expedition, templates, err))
        return -1;
    if (wishes->names.count)
        return err_set(err, "unexpected argument '%s'; a scheduler's own options go after `--`",
                       wishes->names.items[0]);
    return wishes->jobs ? 0 : err_set(err, "say how many jobs to submit, with -n N");
}

static int check_hosts(struct wishes *wishes, struct err *err)
{
    if (wishes->jobs)
        return err_set(err, "-n is for schedulers; ssh starts one node on each host");
    if (!wishes->names.count || wishes->names.count > LIMIT_OUTPOSTS)
        return err_set(err, "name 1 to %d hosts: mesh explore ssh HOST...", LIMIT_OUTPOSTS);
    for (size_t i = 0; i < wishes->names.count; i++)
        if (!wishes->names.items[i][0] || strlen(wishes->names.items[i]) >= LIMIT_HOST)
            return err_set(err, "a host's name is 1 to %d bytes", LIMIT_HOST - 1);
    /* Several prompts on one terminal could not be told apart. */
    wishes->expedition.may_prompt = wishes->names.count == 1 && isatty(STDIN_FILENO);
    return 0;
}

static int set_out(struct wishes *wishes)
{
    struct listing listing;
    struct err err;
    if (fetch(&listing, CONTROL_EXPLORED, NULL, &err))
        return command_fail_to_ask(&err);
    listing_free(&listing);
    int failures = expedition_run(&wishes->expedition, &wishes->names, wishes->jobs,
                                  wishes->wait_seconds, &err);
    if (failures < 0)
        return command_complain(EXIT_FAILURE, "%s", err.text);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int start(struct wishes *wishes)
{
    struct config config = {0};
    struct strings templates = {0};
    struct err err;
    int status = strcmp(wishes->expedition.engine, "ssh")
                     ? choose_scheduler(wishes, &config, &templates, &err)
                     : check_hosts(wishes, &err);
    status = status ? command_complain(EXIT_USAGE, "%s", err.text) : set_out(wishes);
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
static int parse_flag(struct wishes *wishes, char **argv, int *index)
{
    static const char *const flags[] = {"-n", "--slots", "--memory", "--wait"};
    const char *word = argv[*index];
    size_t length = word[1] == 'n' ? 2 : strcspn(word, "="), which = 0;
    while (which < COUNT_OF(flags) &&
           !span_equal(span_of(word, length), span_of_text(flags[which])))
        which++;
    if (which == COUNT_OF(flags))
        return command_complain(EXIT_USAGE,
                                "unknown flag '%s'; options for ssh or the scheduler go "
                                "after `--`",
                                word);
    const char *value = word[length] ? word + length + (word[length] == '=') : argv[++*index];
    struct expedition *expedition = &wishes->expedition;
    struct err err;
    int status = !value       ? err_set(&err, "it needs a value")
                 : which == 0 ? parse_count(value, LIMIT_OUTPOSTS, &wishes->jobs, &err)
                 : which == 1 ? parse_count(value, LIMIT_SLOTS, &expedition->slots, &err)
                 : which == 2 ? units_parse_mb(value, 128, UINT32_MAX, &expedition->memory_mb, &err)
                              : units_parse_seconds(value, 0, DAY, &wishes->wait_seconds, &err);
    wishes->has_start_flag = true;
    return status ? command_complain(EXIT_USAGE, "%s: %s", flags[which], err.text) : 0;
}

static int parse(struct wishes *wishes, int argc, char **argv)
{
    int i = 1;
    for (; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (!strcmp(argv[i], "--release"))
            wishes->releases = true;
        else if (!strcmp(argv[i], "--json"))
            wishes->wants_json = true;
        else if (argv[i][0] != '-' && !wishes->expedition.engine && !wishes->releases)
            wishes->expedition.engine = argv[i];
        else if (argv[i][0] != '-')
            strings_add(&wishes->names, argv[i]);
        else if (parse_flag(wishes, argv, &i))
            return EXIT_USAGE;
    }
    while (++i < argc)
        strings_add(&wishes->expedition.options, argv[i]);
    bool starts = wishes->expedition.engine;
    if (starts + wishes->releases + wishes->wants_json > 1 ||
        (!starts && (wishes->has_start_flag || wishes->expedition.options.count)))
        return command_complain(EXIT_USAGE, "name ssh or a scheduler, or give one of --release and "
                                            "--json; see `mesh help explore`");
    return 0;
}

int command_explore(int argc, char **argv)
{
    process_fill_standard_streams();
    if (argc == 2 && !strcmp(argv[1], EXPLORE_IDENTIFY))
        return puts(EXPLORE_RELEASE) < 0;
    if (argc > 1 && !strcmp(argv[1], EXPLORE_OUTPOST))
        return camp_main(argv[2]);
    struct wishes wishes = {.wait_seconds = WAIT_SECONDS};
    int status = parse(&wishes, argc, argv);
    if (!status)
        status = wishes.expedition.engine ? start(&wishes)
                 : wishes.releases        ? release(&wishes.names)
                                          : list(wishes.wants_json);
    strings_free(&wishes.names);
    strings_free(&wishes.expedition.options);
    return status;
}
