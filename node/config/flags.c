#include "node/config/flags.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "node/config/suggest.h"

/* What getopt_long returns for an operand; and for a long flag, with its row added. */
#define OPERAND 1
#define LONG_FLAG 256

static const char *dashes(const struct flag *flag)
{
    return flag->name[1] ? "--" : "-";
}

/* The row that getopt_long's `code` stands for, unless `word` only abbreviates it. */
static const struct flag *find_flag(const struct flag *flags, int code, const char *word)
{
    if (code >= LONG_FLAG) {
        const struct flag *flag = &flags[code - LONG_FLAG];
        return strcspn(word, "=") == strlen("--") + strlen(flag->name) ? flag : NULL;
    }
    for (const struct flag *flag = flags; flag->name; flag++)
        if (flag->name[0] == code && !flag->name[1])
            return flag;
    return NULL;
}

static int refuse_unknown(const char *command, const struct flag *flags, const char *word,
                          const char *hint, struct err *err)
{
    char typed[64];
    text_format(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};
    for (const struct flag *flag = flags; flag->name; flag++)
        if (flag->name[1] && !flag->is_hidden)
            suggest_candidate(&suggestion, flag->name);
    if (suggestion.closest)
        return err_set(err, "unknown flag '%s'; did you mean --%s?", typed, suggestion.closest);
    if (hint)
        return err_set(err, "unknown flag '%s'; %s", typed, hint);
    return err_set(err, "unknown flag '%s'; see `mesh help %s`", typed, command);
}

static int refuse_value(const struct flag *flag, struct err *err)
{
    if (!flag->value_name)
        return err_set(err, "%s%s takes no value", dashes(flag), flag->name);
    return err_set(err, "%s%s needs a value: %s%s %s", dashes(flag), flag->name, dashes(flag),
                   flag->name, flag->value_name);
}

static int store(const struct flag *flag, const char *value, struct err *err)
{
    if (flag->is_given)
        *flag->is_given = true;
    if (flag->values)
        strings_add(flag->values, value ? value : "yes");
    if (value && flag->parse && flag->parse(value, flag->least, flag->most, flag->number, err))
        return err_wrap(err, "%s%s", dashes(flag), flag->name);
    return 0;
}

int flags_parse(int argc, char **argv, const struct flag *flags, int most_operands,
                const char *hint, struct err *err)
{
    /* With '+' or '-' getopt_long keeps the order, whatever POSIXLY_CORRECT says. */
    struct buf letters = {0};
    VEC(struct option) options = {0};
    buf_printf(&letters, "%c:", most_operands == FLAGS_THEN_COMMAND ? '+' : '-');
    for (int i = 0; flags[i].name; i++) {
        const struct flag *flag = &flags[i];
        int has_arg = flag->value_name              ? required_argument
                      : flag->values || flag->parse ? optional_argument
                                                    : no_argument;
        if (flag->name[1])
            VEC_PUSH(options, ((struct option){flag->name, has_arg, NULL, LONG_FLAG + i}));
        else
            buf_printf(&letters, "%s%s", flag->name, flag->value_name ? ":" : "");
    }
    VEC_PUSH(options, (struct option){0});

    int count = 0, status = 0;
    for (optind = 0; !status;) {
        int at = MAX_OF(optind, 1);
        int code = getopt_long(argc, argv, buf_text(&letters), options.items, NULL);
        if (code == -1)
            break;
        bool has_failed = code == '?' || code == ':';
        const struct flag *flag = find_flag(flags, has_failed ? optopt : code, argv[at]);
        if (code == OPERAND)
            argv[++count] = optarg;
        else if (!flag)
            status = refuse_unknown(argv[0], flags, argv[at], hint, err);
        else if (has_failed || (optind == at + 2 && text_starts_with(optarg, "--")))
            status = refuse_value(flag, err);
        else if (code < LONG_FLAG && flag->value_name && optind == at + 1 && *optarg == '=')
            status = store(flag, optarg + 1, err); /* -n=4 */
        else
            status = store(flag, optarg, err);
    }
    buf_free(&letters);
    free(options.items);

    while (!status && optind < argc)
        argv[++count] = argv[optind++];
    argv[count + 1] = NULL;
    if (!status && most_operands != FLAGS_THEN_COMMAND && count > most_operands)
        status = err_set(err, "unexpected argument '%s'; see `mesh help %s`",
                         argv[most_operands + 1], argv[0]);
    if (status)
        text_make_printable(err->text);
    return status ? -1 : count;
}
