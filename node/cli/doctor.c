/* mesh doctor: what keeps this PC from lending or borrowing, and what to do about it. */
#include <stdlib.h>

#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/doctor/checks.h"

#define LINE_WIDTH 80
#define INDENT 21

static const char *const health_names[] = {
    [HEALTH_OK] = "ok",
    [HEALTH_SKIPPED] = "skipped",
    [HEALTH_WARNING] = "warning",
    [HEALTH_BROKEN] = "broken",
};

static size_t count_of(const struct doctor *doctor, enum health health)
{
    size_t count = 0;
    for (size_t i = 0; i < doctor->diagnoses.count; i++)
        count += doctor->diagnoses.items[i].health == health;
    return count;
}

/* A command in backquotes stays on one line, to be copied. */
static void print_wrapped(int column, const char *text)
{
    while (*text) {
        int length = 0;
        for (bool is_quoted = false; text[length] && (is_quoted || text[length] != ' '); length++)
            is_quoted ^= text[length] == '`';
        if (column > INDENT && column + 1 + length > LINE_WIDTH)
            column = printf("\n%*s", INDENT, "") - 1;
        column += printf(" %.*s", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_table(const struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->diagnoses.count; i++) {
        const struct diagnosis *diagnosis = &doctor->diagnoses.items[i];
        print_wrapped(
            printf("%-9s%-*s", health_names[diagnosis->health], INDENT - 9, diagnosis->check),
            diagnosis->finding);
        if (diagnosis->remedy[0])
            print_wrapped(printf("%*s Remedy:", INDENT, ""), diagnosis->remedy);
    }
    size_t warnings = count_of(doctor, HEALTH_WARNING);
    printf("\n%zu broken, %zu warning%s.\n", count_of(doctor, HEALTH_BROKEN), warnings,
           text_plural(warnings));
}

static void print_json(const struct doctor *doctor)
{
    json_t *json = json_object();
    json_put_bool(json, "ok", !count_of(doctor, HEALTH_BROKEN));
    json_t *checks = json_put(json, "checks", json_array());
    for (size_t i = 0; i < doctor->diagnoses.count; i++) {
        const struct diagnosis *diagnosis = &doctor->diagnoses.items[i];
        json_t *check = json_put(checks, NULL, json_object());
        json_put_text(check, "check", diagnosis->check);
        json_put_text(check, "result", health_names[diagnosis->health]);
        json_put_text(check, "finding", diagnosis->finding);
        json_put_text(check, "remedy", diagnosis->remedy);
    }
    cli_print_json(json);
}

int command_doctor(int argc, char **argv)
{
    struct doctor doctor = {0};
    struct err err;
    bool wants_json = false;
    if (cli_parse(argc, argv, (struct flag[]){{"json", .is_given = &wants_json}, {0}}, 0) < 0)
        return EXIT_USAGE;
    if (crypto_start(&err))
        return cli_fail(&err);

    check_node(&doctor);
    check_network(&doctor);
    check_firewall(&doctor);
    check_sandbox(&doctor);
    check_activity(&doctor);
    check_memory(&doctor);
    check_disk(&doctor);

    (wants_json ? print_json : print_table)(&doctor);
    int status = count_of(&doctor, HEALTH_BROKEN) ? EXIT_FAILURE : EXIT_SUCCESS;
    status_free(&doctor.report);
    config_free(&doctor.config);
    free(doctor.diagnoses.items);
    return status;
}
