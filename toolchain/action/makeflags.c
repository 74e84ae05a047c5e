#include "toolchain/action/makeflags.h"

#include <ctype.h>
#include <string.h>

const char *makeflags_split(const char *flags, struct strings *options)
{
    const char *at = flags ? flags : "";
    while (*at && !text_starts_with(at, " -- ") && !text_starts_with(at, "-- ")) {
        const char *word = at + (options->count > 0);
        for (at = word; *at && *at != ' '; at++)
            at += at[0] == '\\' && at[1];
        strings_adopt(options, mem_copy_bytes(word, (size_t)(at - word)));
    }
    return at;
}

char *makeflags_job_server(const char *flags)
{
    struct strings options = {0};
    const char *last = NULL;
    makeflags_split(flags, &options);
    for (size_t i = 0; i < options.count; i++)
        if (text_starts_with(options.items[i], "--jobserver-auth=") ||
            text_starts_with(options.items[i], "--jobserver-fds="))
            last = strchr(options.items[i], '=') + 1;
    char *server = last ? mem_copy_text(last) : NULL;
    strings_free(&options);
    return server;
}

static bool is_about_jobs(const char *option, const char *before)
{
    if (isdigit((unsigned char)option[0]))
        return !strcmp(before, "-j") || !strcmp(before, "--jobs");
    return text_starts_with(option, "-j") || text_starts_with(option, "--jobs");
}

char *makeflags_without_jobs(const char *flags)
{
    struct strings options = {0};
    struct buf kept = {0};
    const char *rest = makeflags_split(flags, &options);
    for (size_t i = 0; i < options.count; i++)
        if (!is_about_jobs(options.items[i], i ? options.items[i - 1] : ""))
            buf_printf(&kept, "%s%s", i ? " " : "", options.items[i]);
    buf_printf(&kept, "%s", rest);
    strings_free(&options);
    return buf_take_text(&kept);
}
