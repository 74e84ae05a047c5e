#include "node/predict/libtool.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/word_list.h"
#include "node/wrapper/find_program.h"

#define LARGEST_SCRIPT (4 * MIB)

struct libtool_job {
    const char *script, *tag_section;
    bool makes_shared, makes_static, suppresses;
    char pic_mode[LIMIT_NAME];
    struct strings base; /* the compiler and its options */
    struct strings pie;
    const char *source, *object;
};

/* The script is some hundred kilobytes, and a dry run names the same one over and over. */
static const char *read_script(const char *command)
{
    static char known[LIMIT_PATH];
    static struct buf text;
    struct program program;
    char real[LIMIT_PATH];
    if (program_find(command, &program) || !realpath(program.path, real))
        return NULL;
    if (strcmp(real, known) != 0) {
        text.size = 0;
        file_read(real, LARGEST_SCRIPT, &text, NULL);
        text_copy(known, sizeof known, real);
    }
    return buf_text(&text);
}

/* A tag's section, at the end of the script, overrides the settings at its start. */
static const char *setting(const struct libtool_job *job, const char *name, char out[LIMIT_NAME])
{
    char key[LIMIT_NAME];
    text_format(key, sizeof key, "\n%s=", name);
    const char *found = job->tag_section ? strstr(job->tag_section, key) : NULL;
    if (!found || found > strstr(job->tag_section, "\n# ### END"))
        found = strstr(job->script, key);
    const char *value = found ? found + strlen(key) : "";
    value += *value == '"';
    text_format(out, LIMIT_NAME, "%.*s", (int)strcspn(value, "\"\n"), value);
    return out;
}

static void add_split(struct strings *list, const char *text, const char *separators)
{
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        size_t length = strcspn(text, separators);
        strings_adopt(list, mem_copy_bytes(text, length));
        text += length;
    }
}

static void take_tag(struct libtool_job *job, const char *tag)
{
    char *heading = mem_format("\n# ### BEGIN LIBTOOL TAG CONFIG: %s\n", tag);
    const char *section = strstr(job->script, heading);
    free(heading);
    if (!strcmp(tag, "disable-static"))
        job->makes_static = false;
    else if (!strcmp(tag, "disable-shared"))
        job->makes_shared = !(job->makes_static = true);
    else if (section)
        job->tag_section = section;
}

/* Returns the compiler's command, or NULL in another mode. */
static char *const *take_own_options(struct libtool_job *job, char *const *words)
{
    bool compiles = false;
    for (; *words && **words == '-'; words++) {
        if (text_starts_with(*words, "--tag="))
            take_tag(job, *words + strlen("--tag="));
        else if (!strcmp(*words, "--tag") && words[1])
            take_tag(job, *++words);
        compiles |= !strcmp(*words, "--mode=compile");
    }
    return compiles ? words : NULL;
}

/* The last word that libtool has no use for is the source. */
static void take_command(struct libtool_job *job, char *const *words)
{
    for (; *words; words++) {
        const char *word = *words;
        if (!strcmp(word, "-o") && words[1]) {
            job->object = *++words;
        } else if (word_is_in(word, "-pie -fpie -fPIE")) {
            strings_add(&job->pie, word);
        } else if (!strcmp(word, "-shared") || !strcmp(word, "-static")) {
            job->makes_static = !strcmp(word, "-static");
            job->makes_shared &= !job->makes_static;
        } else if (text_starts_with(word, "-prefer-")) {
            text_copy(job->pic_mode, LIMIT_NAME, strcmp(word, "-prefer-pic") ? "no" : "yes");
        } else if (!strcmp(word, "-no-suppress")) {
            job->suppresses = false;
        } else if (!strcmp(word, "-Xcompiler") && words[1]) {
            strings_add(&job->base, *++words);
        } else if (text_starts_with(word, "-Wc,")) {
            add_split(&job->base, word + strlen("-Wc,"), ",");
        } else {
            if (job->source)
                strings_add(&job->base, job->source);
            job->source = word;
        }
    }
}

static struct strings make_command(const struct libtool_job *job, bool is_shared)
{
    char value[LIMIT_NAME];
    struct strings argv = {0};
    bool is_pic = is_shared ? strcmp(job->pic_mode, "no") != 0 : !strcmp(job->pic_mode, "yes");
    for (size_t i = 0; i < job->base.count; i++)
        strings_add(&argv, job->base.items[i]);
    strings_add(&argv, job->source);
    if (is_pic)
        add_split(&argv, setting(job, "pic_flag", value), " ");
    for (size_t i = 0; !is_pic && !is_shared && i < job->pie.count; i++)
        strings_add(&argv, job->pie.items[i]);

    const char *object = job->object ? job->object : path_name(job->source);
    const char *name = path_name(object), *dot = strrchr(name, '.');
    strings_add(&argv, "-o");
    strings_adopt(&argv,
                  mem_format("%.*s%s%s%.*s.o", (int)(name - object), object,
                             is_shared ? setting(job, "objdir", value) : "", is_shared ? "/" : "",
                             (int)(dot ? (size_t)(dot - name) : strlen(name)), name));
    return argv;
}

/* The script sets these for itself, and gives the compiler back only those that the user had set.
 */
static void add_locale(const struct libtool_job *job, struct strings *assignments)
{
    if (!strstr(job->script, "\nexport LANGUAGE LC_ALL\n"))
        return;
    if (!getenv("LC_ALL"))
        strings_add(assignments, "LC_ALL=C");
    if (!getenv("LANGUAGE"))
        strings_add(assignments, "LANGUAGE=C");
}

size_t libtool_expand(char *const *words, struct strings *assignments,
                      struct libtool_compile compiles[LIBTOOL_MOST_COMPILES])
{
    char value[LIMIT_NAME];
    struct libtool_job job = {.script = read_script(words[0]), .suppresses = true};
    size_t count = 0;
    if (!job.script)
        return 0;
    add_locale(&job, assignments);
    job.makes_shared = !strcmp(setting(&job, "build_libtool_libs", value), "yes");
    job.makes_static = !strcmp(setting(&job, "build_old_libs", value), "yes");
    setting(&job, "pic_mode", job.pic_mode);
    char *const *command = take_own_options(&job, words + 1);
    if (command)
        take_command(&job, command);
    if (job.base.count && job.source && job.makes_shared)
        compiles[count++] = (struct libtool_compile){make_command(&job, true), false};
    if (job.base.count && job.source && job.makes_static)
        compiles[count++] =
            (struct libtool_compile){make_command(&job, false), job.makes_shared && job.suppresses};
    strings_free(&job.base);
    strings_free(&job.pie);
    return count;
}
