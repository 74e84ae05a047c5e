/* mesh trust: lists the PCs, and records which may have this user's source. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/host/paths.h"
#include "node/wrapper/guest_node.h"
#include "node/wrapper/trust_prompt.h"

struct trust_options {
    bool is_yes, removes, wants_json;
    struct strings names; /* borrowed */
};

static int read_options(int argc, char **argv, struct trust_options *options)
{
    const struct flag flags[] = {{"yes", .is_given = &options->is_yes},
                                 {"y", .is_given = &options->is_yes},
                                 {"remove", .is_given = &options->removes},
                                 {"json", .is_given = &options->wants_json},
                                 {0}};
    if (cli_parse(argc, argv, flags, FLAGS_ANY_OPERANDS) < 0)
        return EXIT_USAGE;
    options->names = strings_borrow(argv + 1);
    if (options->removes && !options->names.count)
        return cli_complain(EXIT_USAGE, "name a PC, as in: mesh trust --remove pc7");
    if (options->wants_json && (options->is_yes || options->names.count))
        return cli_complain(EXIT_USAGE, "--json only lists the PCs; see `mesh help trust`");
    return EXIT_SUCCESS;
}

static bool has_host(const struct pc_list *pcs, const struct fingerprint *host)
{
    for (size_t i = 0; i < pcs->all.count; i++)
        if (fingerprint_equal(&pcs->all.items[i].status.host, host))
            return true;
    return false;
}

/* The live peers, and then those that are only remembered. */
static struct pc_list list_all(const struct status_report *report)
{
    struct pc_list pcs = {0};
    struct known_hosts known = {0};
    struct paths paths;
    for (size_t i = 0; i < report->peers.count; i++) {
        const struct member *peer = &report->peers.items[i];
        if (status_member_is_live(peer) && fingerprint_is_set(&peer->status.host))
            VEC_PUSH(pcs.all, *peer);
    }
    if (!paths_find(&paths, false, NULL))
        known_hosts_load(&known, paths.state);
    for (size_t i = 0; i < known.all.count; i++) {
        const struct known_host *host = &known.all.items[i];
        struct member pc = {.state = MEMBER_LEFT,
                            .status.host = host->fingerprint,
                            .trust = host->is_accepted ? TRUST_ACCEPTED : TRUST_REFUSED};
        text_copy(pc.status.name, sizeof pc.status.name, host->name);
        if (!has_host(&pcs, &host->fingerprint))
            VEC_PUSH(pcs.all, pc);
    }
    free(known.all.items);
    return pcs;
}

static void print_json(const struct pc_list *pcs)
{
    json_t *list = json_array();
    for (size_t i = 0; i < pcs->all.count; i++) {
        const struct member *pc = &pcs->all.items[i];
        char fingerprint[FINGERPRINT_TEXT_SIZE];
        fingerprint_to_text(&pc->status.host, fingerprint);
        json_t *json = json_put(list, NULL, json_object());
        json_put_text(json, "name", pc->status.name);
        json_put_text(json, "fingerprint", fingerprint);
        json_put_text(json, "trust", trust_state_name(pc->trust));
        json_put_bool(json, "live", status_member_is_live(pc));
    }
    cli_print_json(list);
}

/* A name is only a PC's own word, so it accepts nobody if two PCs use it. */
static int choose(const struct pc_list *pcs, const char *name, bool removes, struct pc_list *chosen)
{
    struct pc_list matches = {0};
    for (size_t i = 0; i < pcs->all.count; i++) {
        const struct member *pc = &pcs->all.items[i];
        char fingerprint[FINGERPRINT_TEXT_SIZE];
        fingerprint_to_text(&pc->status.host, fingerprint);
        if ((!strcmp(name, pc->status.name) || !strcmp(name, fingerprint)) &&
            !has_host(&matches, &pc->status.host)) {
            VEC_PUSH(matches.all, *pc);
            VEC_PUSH(chosen->all, *pc);
        }
    }
    free(matches.all.items);
    if (!matches.all.count)
        return cli_complain(EXIT_FAILURE, "no PC is called '%s'; `mesh trust` lists them", name);
    if (matches.all.count > 1 && !removes)
        return cli_complain(EXIT_FAILURE, "several PCs are called '%s'; give a fingerprint", name);
    return EXIT_SUCCESS;
}

/* As trust_prompt_ask. */
static int ask(const struct pc_list *pcs)
{
    int fd = trust_prompt_open_terminal();
    if (fd < 0) {
        trust_prompt_print(STDOUT_FILENO, pcs);
        return cli_complain(-1, "there is no terminal to ask on; add --yes to accept");
    }
    int answer = trust_prompt_ask(fd, pcs);
    close(fd);
    return answer;
}

static int decide(struct pc_list *pcs, const struct trust_options *options)
{
    struct err err;
    int answer = options->removes ? 0 : options->is_yes ? 1 : ask(pcs);
    if (answer < 0)
        return EXIT_FAILURE;
    if (trust_prompt_save(pcs, answer, &err))
        return cli_complain(EXIT_FAILURE, "the answer cannot be stored: %s", err.text);
    for (size_t i = 0; i < pcs->all.count; i++)
        pcs->all.items[i].trust = answer ? TRUST_ACCEPTED : TRUST_REFUSED;
    trust_prompt_print(STDOUT_FILENO, pcs);
    return EXIT_SUCCESS;
}

static int run(const struct status_report *report, const struct trust_options *options)
{
    struct pc_list all = list_all(report), chosen = {0};
    int status = EXIT_SUCCESS;
    for (size_t i = 0; !status && i < options->names.count; i++)
        status = choose(&all, options->names.items[i], options->removes, &chosen);
    if (!options->names.count)
        chosen = trust_prompt_find_new(report);
    if (options->wants_json) {
        print_json(&all);
    } else if (!status && chosen.all.count) {
        status = decide(&chosen, options);
    } else if (!status) {
        trust_prompt_print(STDOUT_FILENO, &all);
        puts("No PC is waiting to be accepted.");
    }
    free(chosen.all.items);
    free(all.all.items);
    return status;
}

int command_trust(int argc, char **argv)
{
    struct trust_options options = {0};
    struct status_report report = {0};
    struct err err;
    if (read_options(argc, argv, &options))
        return EXIT_USAGE;
    if (paths_container_socket())
        return cli_complain(EXIT_FAILURE,
                            "a container cannot accept PCs; run `mesh trust` outside");
    /* A remembered PC can be named with no node running. */
    if (guest_node_fetch_status(&report, &err) && !options.names.count)
        return cli_request_failed(&err);
    int status = run(&report, &options);
    status_free(&report);
    return status;
}
