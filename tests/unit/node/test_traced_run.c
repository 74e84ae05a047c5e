/* Real compilers under the tracer. For what no compiler does, this program plays the command
 * itself. */
#include "tests/unit/unit.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/file.h"
#include "base/path.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/traced_run.h"
#include "toolchain/action/result.h"

static char dir[LIMIT_PATH];
static struct traced_run traced;
static struct buf packed;
static struct wire_doc doc;
static struct result result;

static const char source[] = "#include <stdio.h>\n"
                             "#include \"a.h\"\n"
                             "int f(void) { int unused; return puts(WORD); }\n";

static void put(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    assert_int_equal(file_write_fd(fd, span_of_text(text), NULL), 0);
    close(fd);
}

static void assert_file_holds(const char *path, struct span bytes)
{
    struct buf found = {0};
    assert_int_equal(file_read(path, 64 * MIB, &found, NULL), 0);
    if (!span_equal(buf_span(&found), bytes))
        fail_msg("%s differs", path);
    buf_free(&found);
}

static void forget(void)
{
    traced_run_free(&traced);
    result_free(&result);
    if (packed.size)
        wire_doc_free(&doc);
    buf_free(&packed);
}

static int set_up(void **state)
{
    char name[] = "/tmp/mesh-trace-XXXXXX", scratch[LIMIT_PATH];
    (void)state;
    umask(022);
    if (!mkdtemp(name) || !realpath(name, dir) || chdir(dir) || mkdir("include", 0777) ||
        mkdir("empty", 0777) || mkdir("scratch", 0777))
        return -1;
    put("a.c", source);
    put("include/a.h", "#define WORD \"word\"\n");
    text_format(scratch, sizeof scratch, "%s/scratch", dir);
    return setenv("TMPDIR", scratch, 1) || setenv("PWD", dir, 1);
}

static int tear_down(void **state)
{
    (void)state;
    forget();
    file_remove_tree(AT_FDCWD, dir);
    return chdir("/");
}

static void need(const char *name)
{
    struct program program;
    if (program_find(name, &program)) {
        print_message("skipped: there is no %s\n", name);
        skip();
    }
}

/* Words are split at spaces. "self" is this program. */
static void trace_on(const char *command, int out, int errors, bool is_quiet)
{
    struct strings argv = {0};
    struct program program;
    struct err err;
    char *words = mem_copy_text(command);
    for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
        strings_add(&argv, word);
    assert_true(text_starts_with(command, "self ") ? program_own_path(program.path)
                                                   : !program_find(words, &program));
    free(words);
    forget();
    fflush(NULL);
    int saved[] = {fcntl(1, F_DUPFD_CLOEXEC, 3), fcntl(2, F_DUPFD_CLOEXEC, 3)};
    dup2(out, 1);
    dup2(errors, 2);
    int status = traced_run_command(program.path, argv.items, is_quiet, &traced, &err);
    for (int i = 0; i < 2; i++) {
        dup2(saved[i], 1 + i);
        close(saved[i]);
    }
    strings_free(&argv);
    if (status)
        fail_msg("%s", err.text);
    traced_run_collect(&traced, LIMIT_CACHED, &packed);
    assert_int_equal(!packed.size, !!traced.accesses.uncacheable[0]);
    assert_true(!packed.size || (!wire_parse(&doc, buf_span(&packed), NULL) &&
                                 !result_read(&result, &doc.root, NULL)));
}

static int make(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static void trace(const char *command)
{
    int out = make("out"), errors = make("errors");
    trace_on(command, out, errors, false);
    close(out);
    close(errors);
}

static void trace_well(const char *command)
{
    trace(command);
    assert_string_equal(traced.accesses.uncacheable, "");
    assert_int_equal(child_status(&traced.child), 0);
    assert_file_holds("out", buf_span(&traced.out));
    assert_file_holds("errors", buf_span(&traced.errors));
}

static unsigned uses_of(const char *path)
{
    const struct path_access *used = access_log_find(&traced.accesses, path);
    return used ? used->uses : 0;
}

static void assert_stamps_hold(void)
{
    for (size_t i = 0; i < traced.accesses.paths.count; i++) {
        const struct path_access *used = traced.accesses.paths.items[i];
        struct stat now;
        assert_true(used->has_stamp);
        if (used->uses & ACCESS_WRITE)
            continue;
        int flags = used->uses == ACCESS_LSTAT ? AT_SYMLINK_NOFOLLOW : 0;
        int error = fstatat(AT_FDCWD, used->path, &now, flags) ? errno : 0;
        if (used->stamp.error != error || (!error && used->stamp.inode != now.st_ino) ||
            (!error && S_ISREG(now.st_mode) &&
             used->stamp.ctime_ns != clock_nanoseconds(now.st_ctim)))
            fail_msg("the stamp of %s does not hold", used->path);
    }
}

/* The result has `count` files, and they and the messages are the plain command's. */
static void assert_like_plain(const char *command, size_t count)
{
    char line[400];
    trace_well(command);
    assert_stamps_hold();
    assert_false(traced.accesses.left_its_dir || traced.accesses.read_time_zone);
    assert_int_equal(uses_of(getenv("TMPDIR")), 0);
    assert_int_equal(result.changes.count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(unlink(result.changes.items[i].path), 0);
    text_format(line, sizeof line, "%s >out 2>errors", command);
    assert_int_equal(system(line), 0);
    assert_file_holds("out", buf_span(&traced.out));
    assert_file_holds("errors", buf_span(&traced.errors));
    for (size_t i = 0; i < count; i++) {
        const struct change *change = &result.changes.items[i];
        struct buf content = {0};
        assert_true(change->kind == CHANGE_CREATE && change->mode == 0666);
        assert_int_equal(decompress_block(change->content, 64 * MIB, &content, NULL), 0);
        assert_file_holds(change->path, buf_span(&content));
        buf_free(&content);
    }
}

/* Each runs over the files of the one before. */
static void compare_with_plain(const char *compiler)
{
    static const struct {
        const char *options;
        size_t files;
    } cases[] = {
        {"-c -g -O2 -Wall", 1},
        {"-c -pipe -Wall -MD", 2},
        {"-c -g -gsplit-dwarf", 2},
        {"-c -g -gsplit-dwarf", 2},
        {"-E -Wall", 0},
        {"-S -o -", 0},
        {"-c -o /dev/null -Wall", 0},
        {"-c -o empty/../empty/a.o", 1},
    };
    need(compiler);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char command[200];
        text_format(command, sizeof command, "%s -Iempty -Iinclude a.c %s", compiler,
                    cases[i].options);
        assert_like_plain(command, cases[i].files);
        assert_int_equal(uses_of("include/a.h") & ACCESS_READ, ACCESS_READ);
        assert_true(uses_of("empty/a.h"));
    }
}

static void gcc_does_as_it_does_plainly(void **state)
{
    (void)state;
    compare_with_plain("gcc");
}

static void clang_does_as_it_does_plainly(void **state)
{
    (void)state;
    compare_with_plain("clang");
}

static bool is_left_out(const char *path)
{
    return !*path || text_starts_with(path, "/proc/") || text_starts_with(path, "/dev/") ||
           text_starts_with(path, "/sys/") || text_starts_with(path, getenv("TMPDIR")) ||
           text_ends_with(path, ".tmp");
}

/* strace sees realpath as a readlink of each component, so those are not compared. */
static void compare_with_strace(const char *compiler)
{
    char command[200], line[300];
    struct buf log = {0};
    size_t compared = 0;
    text_format(command, sizeof command, "%s -Iempty -Iinclude -c a.c", compiler);
    text_format(line, sizeof line, "strace -qq -f -o log -e trace=%%file %s", command);
    assert_int_equal(system(line), 0);
    assert_int_equal(unlink("a.o"), 0);
    trace_well(command);
    assert_int_equal(file_read("log", 64 * MIB, &log, NULL), 0);
    for (char *call = strtok(buf_text(&log), "\n"); call; call = strtok(NULL, "\n")) {
        char *path = strchr(call, '"');
        if (!path || strstr(call, "readlink") || strstr(call, "getcwd") || strstr(call, "resumed>"))
            continue;
        bool reads =
            strstr(call, "execve(") || (strstr(call, "O_RDONLY") && !strstr(call, "O_DIR"));
        bool is_realpath = strstr(call, "faccessat2(") && strstr(call, "/\", F_OK, AT_EACCESS");
        *strchr(++path, '"') = '\0';
        if (is_left_out(path) || is_realpath)
            continue;
        if (!(uses_of(path) & (reads ? ACCESS_READ : ~0U)))
            fail_msg("the trace lacks %s", call);
        compared++;
    }
    assert_true(compared > 50);
    buf_free(&log);
}

static void the_trace_has_all_that_strace_sees(void **state)
{
    (void)state;
    need("strace");
    need("gcc");
    need("clang");
    compare_with_strace("gcc");
    compare_with_strace("clang");
    /* This keeps the library out. */
    setenv("LD_BIND_NOW", "1", 1);
    compare_with_strace("gcc");
    unsetenv("LD_BIND_NOW");
    bool has_loader = false;
    for (size_t i = 0; i < traced.accesses.paths.count; i++)
        has_loader |= text_starts_with(path_name(traced.accesses.paths.items[i]->path), "ld-");
    assert_true(has_loader && uses_of("/usr") & ACCESS_LSTAT);
}

static void the_library_reaches_the_compiler_proper(void **state)
{
    (void)state;
    need("gcc");
    trace_well("gcc -Iinclude -c a.c");
    assert_int_equal(uses_of("/usr/include/stdio.h"), ACCESS_STAT | ACCESS_READ);
    assert_int_equal(uses_of("/usr") & ACCESS_LSTAT, 0);
}

static void time_macros_show(void **state)
{
    (void)state;
    need("gcc");
    need("clang");
    put("t.c", "const char *t = __TIME__;\n");
    trace_well("gcc -c t.c");
    assert_true(traced.accesses.read_time_zone);
    trace_well("clang -c t.c");
    assert_true(traced.accesses.read_time_zone);
}

static void a_terminal_gets_colours(void **state)
{
    struct termios raw;
    struct buf shown = {0};
    (void)state;
    need("gcc");
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_true(master >= 0 && !unlockpt(master));
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_int_equal(tcgetattr(terminal, &raw), 0);
    cfmakeraw(&raw);
    tcsetattr(terminal, TCSANOW, &raw);
    setenv("TERM", "xterm", 1);
    trace_on("gcc -Iinclude -Wall -pipe -fdiagnostics-color=auto -c a.c", terminal, terminal,
             false);
    close(terminal);
    file_read_fd(master, MIB, &shown, NULL);
    close(master);
    assert_string_equal(traced.accesses.uncacheable, "");
    assert_non_null(strstr(buf_text(&traced.errors), "\033["));
    assert_string_equal(buf_text(&shown), buf_text(&traced.errors));
    buf_free(&shown);
}

static void a_quiet_command_shows_nothing(void **state)
{
    (void)state;
    need("gcc");
    put("w.c", "#warning careful\n#include <stdio.h>\n");
    int out = make("out");
    trace_on("gcc -E w.c", out, out, true);
    close(out);
    assert_string_equal(traced.accesses.uncacheable, "");
    assert_file_holds("out", span_of_text(""));
    assert_int_equal(system("gcc -E w.c >out 2>errors"), 0);
    assert_file_holds("out", buf_span(&traced.out));
    assert_file_holds("errors", buf_span(&traced.errors));
}

static void a_failure_keeps_its_status(void **state)
{
    (void)state;
    need("gcc");
    trace("gcc -c a.c");
    assert_int_equal(result.exit_status, 1);
    assert_non_null(strstr(buf_text(&traced.errors), "a.h"));
    assert_int_equal(result.changes.count, 0);
}

static void nothing_of_the_tracer_is_inherited(void **state)
{
    static const char *const commands[] = {"env", "ls /proc/self/fd",
                                           "grep -E ^Sig[BI] /proc/self/status"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct buf seen = {0};
        char *words = mem_copy_text(commands[i]), *argv[5] = {strtok(words, " ")};
        for (int n = 1; (argv[n] = strtok(NULL, " "));)
            n++;
        trace(commands[i]);
        if (!fork()) {
            dup2(make("plain"), 1);
            _exit(execvp(argv[0], argv));
        }
        wait(NULL);
        assert_int_equal(file_read("plain", MIB, &seen, NULL), 0);
        assert_true(seen.size);
        assert_file_holds("out", buf_span(&seen));
        buf_free(&seen);
        free(words);
    }
}

static void realpath_answers_as_the_c_library_does(void **state)
{
    static const char paths[] = ". / /.. // a.c a.c/ a.c/.. up up/ up/.. up/../a.c far/a.h loop "
                                "broken none none/.. empty//./../up/a.h /bin/../bin/sh";
    char command[300];
    struct buf expected = {0};
    (void)state;
    text_format(command, sizeof command, "%s/up", dir);
    assert_false(symlink("empty/../include", "up") || symlink(command, "far") ||
                 symlink("loop", "loop") || symlink("none", "broken"));
    text_copy(command, sizeof command, paths);
    for (char *path = strtok(command, " "), out[LIMIT_PATH]; path; path = strtok(NULL, " "))
        buf_printf(&expected, "%s\n", realpath(path, out) ? out : strerror(errno));
    text_format(command, sizeof command, "self realpath %s", paths);
    trace(command);
    assert_file_holds("out", buf_span(&expected));
    buf_free(&expected);
}

/* A sanitizer's runtime reads /proc, so the parts that this program plays would be uncacheable. */
static void need_plain_self(void)
{
#if defined(__SANITIZE_ADDRESS__)
    print_message("skipped: a sanitized program cannot be traced\n");
    skip();
#endif
}

static void uses_are_told_apart(void **state)
{
    char path[LIMIT_PATH];
    struct stat target = {0};
    (void)state;
    need_plain_self();
    assert_false(symlink("a.c", "link") || symlink("a.c", "followed") || stat("a.c", &target));
    put("old", "old");
    trace_well("self uses");
    assert_stamps_hold();
    assert_false(traced.accesses.left_its_dir);
    assert_int_equal(uses_of("link"), ACCESS_LSTAT);
    assert_int_equal(access_log_find(&traced.accesses, "followed")->stamp.inode, target.st_ino);
    assert_int_equal(uses_of("include/"), ACCESS_STAT | ACCESS_LIST);
    assert_int_equal(uses_of("a.c"), ACCESS_STAT);
    assert_int_equal(uses_of("from-thread"), ACCESS_READ);
    assert_int_equal(uses_of("from-child"), ACCESS_READ);
    assert_int_equal(uses_of("new"), ACCESS_WRITE | ACCESS_TEMP);
    assert_int_equal(access_log_find(&traced.accesses, "new")->stamp.error, ENOENT);
    assert_int_equal(access_log_find(&traced.accesses, "old")->stamp.error, 0);
    assert_true(result.changes.count == 1 && result.changes.items[0].mode == 0750);
    assert_string_equal(buf_text(&traced.errors), "one two");

    trace_well("self wander");
    assert_true(traced.accesses.left_its_dir);
    text_format(path, sizeof path, "%s/include/a.h", dir);
    assert_int_equal(uses_of(path), ACCESS_READ);
    text_format(path, sizeof path, "%s/empty/none", dir);
    assert_int_equal(uses_of(path), ACCESS_READ);
}

static void a_fresh_file_is_waited_for(void **state)
{
    (void)state;
    need_plain_self();
    for (int round = 0; round < 10; round++)
        trace_well("self fresh");
}

static void each_reason_not_to_cache_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"./script", "the script"},
        {"self socket", "system call socket"},
        {"self ring", "system call io_uring_setup"},
        {"self stdin", "standard input"},
        {"self rewrite", "and then changes it"},
        {"self append", "without making it afresh"},
        {"self update", "without making it afresh"},
        {"self mkdir", "makes the directory"},
        {"self symlink", "makes the link"},
        {"self link", "makes the link"},
        {"self chmod", "sets the mode"},
        {"self fchmod", "sets the mode"},
        {"self fifo", "pipe or a device"},
        {"self device", "/dev/zero"},
        {"self virtual", "differs from run to run"},
        {"self through", "through the symlink"},
        {"self private", "older file's mode"},
        {"self rename", "renames"},
        {"self remove", "removed"},
        {"self dup", "copies its descriptor 2"},
        {"self pwrite", "more than messages"},
        {"self inherited", "descriptor 40"},
        {"self short", "fell short"},
        {"self reopen", "where its messages go"},
#ifdef __x86_64__
        {"self x32", "system call"},
#endif
    };
    (void)state;
    need_plain_self();
    put("script", "#!/bin/sh\n");
    put("private", "");
    assert_false(chmod("script", 0755) || chmod("private", 0600) || mkfifo("fifo", 0666) ||
                 symlink("old", "to-old") || symlink("/proc/uptime", "virtual"));
    int extra = make("extra");
    dup2(extra, 40);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        unlink("old");
        put("old", "old");
        trace(cases[i][0]);
        if (!strstr(traced.accesses.uncacheable, cases[i][1]) || child_status(&traced.child))
            fail_msg("%s: status %d, \"%s\"", cases[i][0], child_status(&traced.child),
                     traced.accesses.uncacheable);
    }
    close(extra);
    close(40);
}

static void too_much_is_not_kept(void **state)
{
    struct buf small = {0};
    (void)state;
    need("gcc");
    trace_well("gcc -Iinclude -c a.c");
    traced_run_collect(&traced, 100, &small);
    assert_true(!small.size && strstr(traced.accesses.uncacheable, "too large"));
}

static void a_straggler_works_on(void **state)
{
    char line[16] = "";
    (void)state;
    assert_false(mkfifo("go", 0666) || mkfifo("done", 0666));
    put("job", "(read word <go; echo $word >done) &\n");
    trace("sh job");
    assert_true(traced.accesses.uncacheable[0]);
    put("go", "late\n");
    assert_true(file_read_line("done", line, sizeof line));
    assert_string_equal(line, "late");
}

static void signals_reach_the_command(void **state)
{
    int status;
    (void)state;
    assert_false(mkfifo("ready", 0666) || mkfifo("go", 0666));
    put("job", "echo >ready; read word <go\n");
    pid_t wrapper = fork();
    if (!wrapper) {
        setpgid(0, 0);
        _exit(traced_run_command("/bin/sh", (char *[]){"sh", "job", NULL}, false, &traced, NULL)
                  ? 1
                  : child_end_alike(&traced.child));
    }
    char line[8];
    file_read_line("ready", line, sizeof line);
    kill(wrapper, SIGTSTP);
    assert_true(waitpid(wrapper, &status, WUNTRACED) == wrapper && WIFSTOPPED(status));
    kill(wrapper, SIGCONT);
    kill(wrapper, SIGTERM);
    assert_true(waitpid(wrapper, &status, 0) == wrapper && WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGTERM);
}

static void under_another_listener_nothing_runs(void **state)
{
    (void)state;
    trace("self nest");
    assert_int_equal(child_status(&traced.child), 0);
    assert_int_not_equal(access("ran", F_OK), 0);
}

static void *open_from_thread(void *path)
{
    return fopen(path, "r");
}

static bool play_uses(void)
{
    struct stat status;
    pthread_t thread;
    char path[LIMIT_PATH];
    DIR *names = opendir("include/");
    int fd = open("new", O_WRONLY | O_CREAT | O_EXCL, 0600);
    pid_t child;
    return names && readdir(names) && !closedir(names) && !lstat("link", &status) &&
           !lstat("followed", &status) && !stat("followed", &status) && open("a.c", O_PATH) >= 0 &&
           !pthread_create(&thread, NULL, open_from_thread, "from-thread") &&
           !pthread_join(thread, NULL) && program_own_path(path) &&
           !posix_spawn(&child, path, NULL, NULL, (char *[]){"self", "child", NULL}, environ) &&
           wait(NULL) == child && open("new", O_WRONLY | O_APPEND) >= 0 && !fchmod(fd, 0750) &&
           !rename("new", "old") && dup2(2, 1) == 1 &&
           writev(1, (struct iovec[]){{"one", 3}, {" two", 4}}, 2) == 7;
}

/* The second spelling hides that the run wrote it. */
static bool play_fresh(void)
{
    struct stat status;
    int fd = creat("fresh", 0666);
    return write(fd, "x", 1) == 1 && !fstat(fd, &status) && open("./fresh", O_RDONLY) >= 0 &&
           clock_nanoseconds(status.st_ctim) < clock_read_ns(CLOCK_REALTIME_COARSE);
}

static bool play_nest(void)
{
    struct err err;
    return traced_run_command("/bin/sh", (char *[]){"sh", "-c", ">ran", NULL}, false, &traced,
                              &err) &&
           strstr(err.text, "seccomp");
}

static bool play_realpath(char **paths)
{
    for (char out[LIMIT_PATH]; *paths; paths++)
        puts(realpath(*paths, out) ? out : strerror(errno));
    return true;
}

#define PART(name, action)                                                                         \
    if (!strcmp(argv[0], name))                                                                    \
    return (action)

static bool play(char **argv)
{
    static const char text[] = "message";
    char byte;
    PART("uses", play_uses());
    PART("child", open("from-child", O_RDONLY) < 0);
    PART("fresh", play_fresh());
    PART("nest", play_nest());
    PART("realpath", play_realpath(argv + 1));
    PART("wander", openat(open("include", O_DIRECTORY), "a.h", O_RDONLY) >= 0 && !chdir("empty") &&
                       open("none", O_RDONLY) < 0);
    PART("socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0);
    PART("ring", syscall(SYS_io_uring_setup, 0, NULL) < 0);
    PART("stdin", read(0, &byte, 0) <= 0);
    PART("rewrite", open("old", O_RDONLY) >= 0 && creat("old", 0666) >= 0);
    PART("append", open("log", O_WRONLY | O_CREAT | O_APPEND, 0666) >= 0);
    PART("update", open("old", O_RDWR) >= 0);
    PART("mkdir", !mkdir("made", 0777));
    PART("symlink", !symlink("old", "soft"));
    PART("link", !link("old", "hard"));
    PART("chmod", !chmod("old", 0600));
    PART("fchmod", !fchmod(open("old", O_RDONLY), 0600));
    PART("fifo", open("fifo", O_RDONLY | O_NONBLOCK) >= 0);
    PART("device", open("/dev/zero", O_RDONLY) >= 0);
    PART("virtual", open("virtual", O_RDONLY) >= 0);
    PART("through", creat("to-old", 0666) >= 0);
    PART("private", write(creat("private", 0666), "x", 1) == 1);
    PART("rename", !rename("old", "moved"));
    PART("remove", !unlink("old"));
    PART("dup", write(dup(2), "x", 1) == 1);
    PART("pwrite", pwrite(1, "x", 1, 0) == 1);
    PART("inherited", write(40, "x", 1) == 1);
    PART("short", write(2, text, 7) == 7 && write(2, text + 3, 4) == 4);
    PART("reopen", creat("errors", 0666) >= 0);
    PART("x32", syscall(0x40000000 | SYS_getpid) != 0);
    return false;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc > 1) {
        bool went_well = play(argv + 1);
        fflush(stdout);
        _exit(!went_well);
    }
    const struct CMUnitTest tests[] = {
        TEST(gcc_does_as_it_does_plainly),
        TEST(clang_does_as_it_does_plainly),
        TEST(the_trace_has_all_that_strace_sees),
        TEST(the_library_reaches_the_compiler_proper),
        TEST(time_macros_show),
        TEST(a_terminal_gets_colours),
        TEST(a_quiet_command_shows_nothing),
        TEST(a_failure_keeps_its_status),
        TEST(nothing_of_the_tracer_is_inherited),
        TEST(realpath_answers_as_the_c_library_does),
        TEST(uses_are_told_apart),
        TEST(a_fresh_file_is_waited_for),
        TEST(each_reason_not_to_cache_is_named),
        TEST(too_much_is_not_kept),
        TEST(a_straggler_works_on),
        TEST(signals_reach_the_command),
        TEST(under_another_listener_nothing_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
