/* mesh tray: wires the icon and its menu to the nodes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/control/socket.h"
#include "node/tray/menu.h"
#include "node/tray/node_client.h"
#include "node/tray/status_notifier.h"
#include "node/wrapper/trust_prompt.h"

/* Whoever holds this name on the session's bus is the session's tray. */
#define SOLE_NAME "mesh.Tray"
#define NAME_GRANTED 1
#define REFRESH_MS 2000
#define NOTICE_MS 30000

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct tray {
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    uv_timer_t refresher;
    struct dbus *bus; /* NULL once the tray is stopping */
    struct node_client *own, *service;
    struct status_notifier notifier;
    struct menu menu;
    struct tray_view view;
    char notice[LIMIT_REASON];
    uint64_t notice_ends;
    int exit_status;
};

static void stop(struct tray *tray)
{
    if (!tray->bus)
        return;
    dbus_close(tray->bus);
    tray->bus = NULL;
    node_client_close(tray->own);
    node_client_close(tray->service);
    uv_close((uv_handle_t *)&tray->refresher, NULL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_close((uv_handle_t *)&tray->signals[i], NULL);
}

static void fail(struct tray *tray, const char *cause)
{
    tray->exit_status = cli_complain(EXIT_FAILURE, "cannot show the tray icon: %s", cause);
    stop(tray);
}

/* Showing */

/* As control_connect_lender chooses, but from the reports at hand: that call would make the
 * system node's requests wait for a frozen guest. */
static struct node_client *lender_of(const struct tray *tray)
{
    const struct status_report *own = node_client_report(tray->own);
    bool has_service = node_client_report(tray->service) || node_client_trouble(tray->service);
    return has_service && (!own || own->is_guest) ? tray->service : tray->own;
}

static void redraw(void *context)
{
    struct tray *tray = context;
    const struct status_report *own = node_client_report(tray->own);
    char new_pcs[LIMIT_REASON] = "";
    if (own)
        trust_prompt_describe_new(own, new_pcs);
    struct tray_inputs inputs = {
        .new_pcs = new_pcs,
        .lender = node_client_report(lender_of(tray)),
        .trouble = node_client_trouble(lender_of(tray)),
        .notice = uv_now(&tray->loop) < tray->notice_ends ? tray->notice : NULL,
        .borrowed = own ? own->borrowed : 0,
        .is_root = geteuid() == 0,
    };
    struct tray_view before = tray->view;
    view_build(&tray->view, &inputs);
    notifier_announce(&tray->notifier, &before);
    if (memcmp(before.entries, tray->view.entries, sizeof before.entries) != 0)
        menu_announce(&tray->menu);
}

static void refresh(void *context)
{
    struct tray *tray = context;
    node_client_refresh(tray->own);
    node_client_refresh(tray->service);
}

static void on_refresher(uv_timer_t *refresher)
{
    struct tray *tray = refresher->data;
    refresh(tray);
    notifier_retry(&tray->notifier);
}

/* Not every desktop shows notifications, so the menu and the tooltip say it too. */
static void on_refused(void *context, const char *reason)
{
    struct tray *tray = context;
    text_format(tray->notice, sizeof tray->notice, "Not done: %s", reason);
    tray->notice_ends = uv_now(&tray->loop) + NOTICE_MS;
    notifier_notify(&tray->notifier, tray->notice);
    redraw(tray);
    menu_announce(&tray->menu); /* some panels move a radio mark before they are told to */
}

/* Commands */

static bool write_request(enum menu_id id, struct buf *request)
{
    switch (id) {
    case MENU_PAUSE_HOUR:
    case MENU_PAUSE:
        CONTROL_BEGIN(request, control_pause, .seconds = id == MENU_PAUSE_HOUR ? HOUR : 0);
        return true;
    case MENU_RESUME:
        control_begin(request, CONTROL_RESUME);
        return true;
    case MENU_SHARED:
    case MENU_AWAY_ONLY:
    case MENU_DEDICATED:
        CONTROL_BEGIN(request, control_policy, .policy = span_of_text(view_policy_name(id)));
        return true;
    case MENU_OPEN_DOOR:
    case MENU_SHUT_DOOR:
        CONTROL_BEGIN(request, control_door, .open = id == MENU_OPEN_DOOR);
        return true;
    default:
        return false;
    }
}

/* The node decides what is allowed, even of a disabled entry: the view may be a moment old. */
static void on_clicked(void *context, enum menu_id id)
{
    struct tray *tray = context;
    struct buf request = {0};
    if (id == MENU_QUIT) {
        stop(tray);
    } else if (tray->bus && write_request(id, &request)) {
        tray->notice_ends = 0;
        node_client_command(lender_of(tray), &request);
    }
}

/* Starting and stopping */

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    stop(handle->data);
}

/* The bus ends with the session. */
static void on_bus_lost(void *tray)
{
    stop(tray);
}

static void appear(struct tray *tray)
{
    tray->notifier = (struct status_notifier){.bus = tray->bus, .view = &tray->view};
    tray->menu = (struct menu){
        .connection = dbus_connection(tray->bus),
        .entries = tray->view.entries,
        .clicked = on_clicked,
        .opening = refresh,
        .context = tray,
    };
    int status = menu_export(&tray->menu);
    if (status >= 0)
        status = notifier_export(&tray->notifier);
    if (status < 0)
        fail(tray, strerror(-status));
    else
        uv_timer_start(&tray->refresher, on_refresher, 0, REFRESH_MS);
}

static int on_name_answered(sd_bus_message *reply, void *context, sd_bus_error *error)
{
    (void)error;
    struct tray *tray = context;
    const sd_bus_error *refusal = libbus.message_get_error(reply);
    uint32_t answer;
    if (refusal) {
        fail(tray, refusal->message ? refusal->message : refusal->name);
    } else if (libbus.message_read(reply, "u", &answer) > 0 && answer == NAME_GRANTED) {
        appear(tray);
    } else {
        cli_complain(EXIT_SUCCESS, "the tray is already running in this session");
        stop(tray);
    }
    return 0;
}

static void start(struct tray *tray)
{
    struct node_client_callbacks callbacks = {
        .context = tray, .updated = redraw, .refused = on_refused};
    tray->own = node_client_open(&tray->loop, control_connect, &callbacks);
    tray->service = node_client_open(&tray->loop, control_service_connect, &callbacks);
    view_build(&tray->view, &(struct tray_inputs){0});
    uv_timer_init(&tray->loop, &tray->refresher);
    tray->refresher.data = tray;
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&tray->loop, &tray->signals[i]);
        tray->signals[i].data = tray;
        uv_signal_start(&tray->signals[i], on_signal, stop_signals[i]);
    }
    int status = libbus.request_name_async(dbus_connection(tray->bus), NULL, SOLE_NAME, 0,
                                           on_name_answered, tray);
    if (status < 0)
        fail(tray, strerror(-status));
}

int command_tray(int argc, char **argv)
{
    if (cli_parse(argc, argv, NULL, 0) < 0)
        return EXIT_USAGE;
    signal(SIGPIPE, SIG_IGN);
    struct tray tray = {0};
    struct err err;
    int status = uv_loop_init(&tray.loop);
    if (status)
        return cli_complain(EXIT_FAILURE, "cannot start the event loop: %s", uv_strerror(status));
    tray.bus = dbus_open(&tray.loop, BUS_SESSION, on_bus_lost, &tray, &err);
    if (tray.bus)
        start(&tray);
    else
        tray.exit_status = cli_complain(EXIT_FAILURE, "the tray needs a desktop: %s", err.text);
    uv_run(&tray.loop, UV_RUN_DEFAULT);
    uv_loop_close(&tray.loop);
    notifier_free(&tray.notifier);
    return tray.exit_status;
}
