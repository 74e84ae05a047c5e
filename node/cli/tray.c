#include "node/cli/tray.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/control/client.h"
#include "node/proto/control.h"
#include "node/control/socket.h"
#include "node/tray/node_client.h"
#include "node/tray/status_notifier.h"
#include "node/tray/menu.h"

/* Whoever holds this name on the session's bus is the session's tray. */
#define SOLE_NAME "mesh.Tray"
#define NAME_GRANTED 1
#define REFRESH_MS 2000
#define NOTICE_MS 30000
#define HOUR_SECONDS 3600

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct tray {
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    uv_timer_t refresher;
    struct bus *bus; /* NULL once the tray is stopping */
    struct contact *own, *service;
    struct item item;
    struct menu menu;
    struct view view;
    char notice[LIMIT_REASON];
    uint64_t notice_ends;
    int exit_status;
};

static void stop(struct tray *tray)
{
    if (!tray->bus)
        return;
    bus_close(tray->bus);
    tray->bus = NULL;
    contact_close(tray->own);
    contact_close(tray->service);
    uv_close((uv_handle_t *)&tray->refresher, NULL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_close((uv_handle_t *)&tray->signals[i], NULL);
}

static void fail(struct tray *tray, const char *cause)
{
    tray->exit_status = command_complain(EXIT_FAILURE, "cannot show the tray icon: %s", cause);
    stop(tray);
}

/* Showing */

/* As control_connect_lender chooses, but from the reports at hand: that call would make the
 * system node's requests wait for a frozen guest. */
static struct contact *lender_of(const struct tray *tray)
{
    const struct report *own = contact_report(tray->own);
    bool has_service = contact_report(tray->service) || contact_trouble(tray->service);
    return has_service && (!own || own->is_guest) ? tray->service : tray->own;
}

static void redraw(void *context)
{
    struct tray *tray = context;
    const struct report *own = contact_report(tray->own);
    char new_pcs[LIMIT_REASON] = "";
    if (own)
        report_describe_new(own, new_pcs);
    struct view_facts facts = {
        .new_pcs = new_pcs,
        .lender = contact_report(lender_of(tray)),
        .trouble = contact_trouble(lender_of(tray)),
        .notice = uv_now(&tray->loop) < tray->notice_ends ? tray->notice : NULL,
        .borrowed = own ? own->borrowed : 0,
        .is_root = geteuid() == 0,
    };
    struct view before = tray->view;
    view_build(&tray->view, &facts);
    item_announce(&tray->item, &before);
    if (memcmp(before.entries, tray->view.entries, sizeof before.entries) != 0)
        menu_announce(&tray->menu);
}

static void refresh(void *context)
{
    struct tray *tray = context;
    contact_refresh(tray->own);
    contact_refresh(tray->service);
}

static void on_refresher(uv_timer_t *refresher)
{
    struct tray *tray = refresher->data;
    refresh(tray);
    item_retry(&tray->item);
}

/* Not every desktop shows notifications, so the menu and the tooltip say it too. */
static void on_refused(void *context, const char *reason)
{
    struct tray *tray = context;
    text_format(tray->notice, sizeof tray->notice, "Not done: %s", reason);
    tray->notice_ends = uv_now(&tray->loop) + NOTICE_MS;
    item_notify(&tray->item, tray->notice);
    redraw(tray);
    menu_announce(&tray->menu); /* some panels move a radio mark before they are told to */
}

/* Steering */

static bool write_request(enum entry_id id, struct buf *request)
{
    struct wire_out out;
    switch (id) {
    case ENTRY_PAUSE_HOUR:
    case ENTRY_PAUSE:
        out = control_begin(request, CONTROL_PAUSE);
        wire_put_uint(&out, "seconds", id == ENTRY_PAUSE_HOUR ? HOUR_SECONDS : 0);
        return true;
    case ENTRY_RESUME:
        control_begin(request, CONTROL_RESUME);
        return true;
    case ENTRY_SHARED:
    case ENTRY_AWAY_ONLY:
    case ENTRY_DEDICATED:
        out = control_begin(request, CONTROL_POLICY);
        wire_put_text(&out, "policy", view_policy_name(id));
        return true;
    case ENTRY_OPEN_DOOR:
    case ENTRY_SHUT_DOOR:
        out = control_begin(request, CONTROL_DOOR);
        wire_put_bool(&out, "open", id == ENTRY_OPEN_DOOR);
        return true;
    default:
        return false;
    }
}

/* The node decides what is allowed, even of a disabled entry: the view may be a moment old. */
static void on_clicked(void *context, enum entry_id id)
{
    struct tray *tray = context;
    struct buf request = {0};
    if (id == ENTRY_QUIT) {
        stop(tray);
    } else if (tray->bus && write_request(id, &request)) {
        tray->notice_ends = 0;
        contact_command(lender_of(tray), &request);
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
    tray->item = (struct item){.bus = tray->bus, .view = &tray->view};
    tray->menu = (struct menu){
        .connection = bus_connection(tray->bus),
        .entries = tray->view.entries,
        .clicked = on_clicked,
        .opening = refresh,
        .context = tray,
    };
    int status = menu_export(&tray->menu);
    if (status >= 0)
        status = item_export(&tray->item);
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
        command_complain(EXIT_SUCCESS, "the tray is already running in this session");
        stop(tray);
    }
    return 0;
}

static void start(struct tray *tray)
{
    struct contact_callbacks callbacks = {
        .context = tray, .updated = redraw, .refused = on_refused};
    tray->own = contact_open(&tray->loop, control_connect, &callbacks);
    tray->service = contact_open(&tray->loop, control_service_connect, &callbacks);
    view_build(&tray->view, &(struct view_facts){0});
    uv_timer_init(&tray->loop, &tray->refresher);
    tray->refresher.data = tray;
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&tray->loop, &tray->signals[i]);
        tray->signals[i].data = tray;
        uv_signal_start(&tray->signals[i], on_signal, stop_signals[i]);
    }
    int status = libbus.request_name_async(bus_connection(tray->bus), NULL, SOLE_NAME, 0,
                                           on_name_answered, tray);
    if (status < 0)
        fail(tray, strerror(-status));
}

int tray_main(int argc, char **argv)
{
    if (argc > 1)
        return command_refuse_argument("tray", argv[1]);
    signal(SIGPIPE, SIG_IGN);
    struct tray tray = {0};
    struct err err;
    int status = uv_loop_init(&tray.loop);
    if (status)
        return command_complain(EXIT_FAILURE, "cannot start the event loop: %s",
                                uv_strerror(status));
    tray.bus = bus_open(&tray.loop, BUS_SESSION, on_bus_lost, &tray, &err);
    if (tray.bus)
        start(&tray);
    else
        tray.exit_status = command_complain(EXIT_FAILURE, "the tray needs a desktop: %s", err.text);
    uv_run(&tray.loop, UV_RUN_DEFAULT);
    uv_loop_close(&tray.loop);
    item_free(&tray.item);
    return tray.exit_status;
}
