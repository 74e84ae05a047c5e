/* mesh doctor: what keeps this PC from lending or borrowing, and what to do about it. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/cluster/cluster.h"
#include "node/doctor/checks.h"

#define LINE_WIDTH 80
#define INDENT 21

static const char *const health_names[] = {
    [HEALTH_OK] = "ok",
    [HEALTH_SKIPPED] = "skipped",
    [HEALTH_WARNING] = "warning",
    [HEALTH_BROKEN] = "broken",
};

void doctor_say(struct doctor *doctor, const char *check, enum health health, const char *remedy,
                const char *format, ...)
{
    struct diagnosis diagnosis = {.check = check, .health = health};
    va_list args;
    va_start(args, format);
    vsnprintf(diagnosis.finding, sizeof diagnosis.finding, format, args);
    va_end(args);
    text_copy(diagnosis.remedy, sizeof diagnosis.remedy, remedy ? remedy : "");
    text_make_printable(diagnosis.finding);
    text_make_printable(diagnosis.remedy);
    VEC_PUSH(doctor->diagnoses, diagnosis);
}

unsigned doctor_port(const struct doctor *doctor)
{
    unsigned port = doctor->has_node ? doctor->report.self.address.port : doctor->config.now.port;
    return port ? port : CLUSTER_DEFAULT_PORT;
}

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
           warnings == 1 ? "" : "s");
}

static void print_json(const struct doctor *doctor)
{
    struct buf json = {0};
    for (size_t i = 0; i < doctor->diagnoses.count; i++) {
        const struct diagnosis *diagnosis = &doctor->diagnoses.items[i];
        buf_printf(&json, "%s{\"check\": \"%s\", \"result\": \"%s\", \"finding\": ", i ? ", " : "",
                   diagnosis->check, health_names[diagnosis->health]);
        text_append_json(&json, diagnosis->finding);
        buf_printf(&json, ", \"remedy\": ");
        text_append_json(&json, diagnosis->remedy);
        buf_printf(&json, "}");
    }
    printf("{\"ok\": %s, \"checks\": [%s]}\n", count_of(doctor, HEALTH_BROKEN) ? "false" : "true",
           buf_text(&json));
    buf_free(&json);
}

int command_doctor(int argc, char **argv)
{
    struct doctor doctor = {0};
    struct err err;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--json") != 0)
            return command_refuse_argument("doctor", argv[i]);
    if (crypto_start(&err))
        return cli_complain(EXIT_FAILURE, "%s", err.text);

    check_node(&doctor);
    check_network(&doctor);
    check_firewall(&doctor);
    check_sandbox(&doctor);
    check_activity(&doctor);
    check_memory(&doctor);
    check_disk(&doctor);

    (argc > 1 ? print_json : print_table)(&doctor);
    int status = count_of(&doctor, HEALTH_BROKEN) ? EXIT_FAILURE : EXIT_SUCCESS;
    status_free(&doctor.report);
    config_free(&doctor.config);
    free(doctor.diagnoses.items);
    return status;
}
