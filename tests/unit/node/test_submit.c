/* The wrapper's side of the socket, against a node that says what the test tells it to. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/file.h"
#include "base/frame.h"
#include "node/control/socket.h"
#include "node/proto/control.h"
#include "node/wrapper/submit.h"
#include "toolchain/action/result.h"
#include "toolchain/action/task.h"

static char dir[] = "/tmp/mesh-submit-XXXXXX";
static int listener;
static struct buf script; /* the frames that the node will send */

static int set_up(void **state)
{
    (void)state;
    struct paths dirs;
    if (!mkdtemp(dir) || setenv("MESH_HOME", dir, 1) || paths_find(&dirs, true, NULL))
        return -1;
    listener = control_socket_listen(&dirs, NULL);
    return listener < 0;
}

static int tear_down(void **state)
{
    (void)state;
    file_remove_tree(AT_FDCWD, dir);
    return close(listener);
}

/* Succeeds if the request described the command. */
static bool serve_once(void)
{
    struct buf request = {0};
    struct wire_doc doc;
    struct task task;
    poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 30000);
    int fd = accept(listener, NULL, NULL);
    return !frame_receive(fd, LIMIT_FRAME, &request, NULL) &&
           !wire_parse(&doc, buf_span(&request), NULL) && wire_type(&doc.root) == CONTROL_RUN &&
           !task_read(&task, &doc.root, NULL) && !strcmp(task.program, "/bin/cc") &&
           task.argv.count == 2 && strings_value(&task.env, "MESH_HOME") &&
           !file_write_fd(fd, buf_span(&script), NULL);
}

/* `options` is NULL for a compile. */
static bool submit(const struct run_options *options, struct task_log_entry *record)
{
    static char *argv[] = {"cc", "a.c", NULL};
    pid_t node = fork();
    if (!node)
        _exit(!serve_once());
    *record = (struct task_log_entry){.argv = argv};
    int status;
    struct streams streams = {0};
    bool done = options ? submit_generic("/bin/cc", options, &streams, record)
                        : submit_compile("/bin/cc", record);
    streams_close(&streams);
    assert_int_equal(waitpid(node, &status, 0), node);
    assert_int_equal(status, 0);
    buf_free(&script);
    return done;
}

/* `text` is the result for CONTROL_DONE, and otherwise the reason. */
static void say(unsigned type, struct span text)
{
    struct buf bytes = {0};
    struct wire_out message = wire_begin_message(&bytes, type);
    if (type == CONTROL_DONE) {
        WIRE_PUT(&message, control_done, .node = span_of_text("ann"));
        wire_put_bytes(&message, WIRE_KEY(control_done, result), text);
    } else {
        WIRE_PUT(&message, control_run_local, .reason = text);
    }
    frame_append(&script, buf_span(&bytes));
    buf_free(&bytes);
}

static void say_created(char *path)
{
    struct buf content = {0}, bytes = {0};
    compress_block(span_of_text("object"), COMPRESS_FAST, &content);
    struct change change = {
        .kind = CHANGE_CREATE, .path = path, .mode = 0644, .content = buf_span(&content)};
    struct wire_out message = wire_begin(&bytes);
    result_write(&(struct result){.exit_status = 3, .changes = {&change, 1, 1}}, &message);
    say(CONTROL_DONE, buf_span(&bytes));
    buf_free(&content);
    buf_free(&bytes);
}

static void a_result_is_applied_after_waits_and_unknown_messages(void **state)
{
    (void)state;
    struct task_log_entry record;
    char path[LIMIT_PATH], content[16];
    text_format(path, sizeof path, "%s/a.o", dir);
    say(CONTROL_WAIT, (struct span){0});
    say(999, (struct span){0});
    say_created(path);
    assert_true(submit(NULL, &record));
    assert_int_equal(record.event.where, WHERE_REMOTE);
    assert_int_equal(record.event.status, 3);
    assert_string_equal(record.event.node, "ann");
    assert_true(file_read_line(path, content, sizeof content));
    assert_string_equal(content, "object");
}

static void assert_runs_locally(const char *reason)
{
    struct task_log_entry record;
    assert_false(submit(NULL, &record));
    assert_int_equal(record.event.where, WHERE_LOCAL);
    if (!text_starts_with(record.event.reason, reason))
        fail_msg("the reason is \"%s\", not \"%s\"", record.event.reason, reason);
}

static void every_other_answer_runs_locally_with_a_reason(void **state)
{
    (void)state;
    say(CONTROL_RUN_LOCAL, span_of_text("it links"));
    assert_runs_locally("it links");
    say(CONTROL_RUN_LOCAL, (struct span){0});
    assert_runs_locally("the node had it run locally");
    say(CONTROL_ERROR, span_of_text("another version"));
    assert_runs_locally("another version");
    say(CONTROL_DONE, span_of_text("nonsense"));
    assert_runs_locally("the result could not be applied");
    say_created("/no/such/directory/a.o");
    assert_runs_locally("the result could not be applied");
    say(CONTROL_WAIT, (struct span){0});
    assert_runs_locally("lost the node");
    buf_printf(&script, "not a frame");
    assert_runs_locally("lost the node");
}

static void a_command_that_took_effect_in_part_is_not_run_again(void **state)
{
    (void)state;
    struct task_log_entry record;
    struct buf bytes = {0};
    char log[LIMIT_PATH], too_long[LIMIT_PATH];
    text_format(log, sizeof log, "%s/log", dir);
    text_format(too_long, sizeof too_long, "%s/%0300d", dir, 0);
    struct change changes[] = {{.kind = CHANGE_APPEND, .path = log, .mode = 0644},
                               {.kind = CHANGE_APPEND, .path = too_long, .mode = 0644}};
    struct wire_out message = wire_begin(&bytes);
    result_write(&(struct result){.changes = {changes, 2, 2}}, &message);
    say(CONTROL_DONE, buf_span(&bytes));
    buf_free(&bytes);
    assert_true(submit(&(struct run_options){.is_recipe = true}, &record));
    assert_int_equal(record.event.status, 125);

    say_created(too_long);
    assert_false(submit(&(struct run_options){.is_recipe = true}, &record));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_is_applied_after_waits_and_unknown_messages),
        cmocka_unit_test(every_other_answer_runs_locally_with_a_reason),
        cmocka_unit_test(a_command_that_took_effect_in_part_is_not_run_again),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
