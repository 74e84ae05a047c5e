#include "node/tray/menu.h"

#include <errno.h>
#include <string.h>

#define INTERFACE "com.canonical.dbusmenu"
#define PROTOCOL 3
#define REVISION 1 /* of the layout, which never changes */

/* Here as in sd-bus, a negative status is a failure. A message that one step has failed on cannot
 * be sent, so the steps of building one are not checked singly. */

struct menu_property {
    const char *name, *type;
    const char *text; /* NULL if the value is `number` */
    int number;
};

#define MOST_PROPERTIES 6

static size_t list_properties(const struct menu *menu, int32_t id, struct menu_property *out)
{
    const struct menu_item *entry = &menu->entries[id];
    size_t count = 0;
    if (id == MENU_ROOT) {
        out[count++] = (struct menu_property){"children-display", "s", "submenu", 0};
        return count;
    }
    out[count++] =
        (struct menu_property){"type", "s", entry->is_separator ? "separator" : "standard", 0};
    out[count++] = (struct menu_property){"label", "s", entry->label, 0};
    out[count++] = (struct menu_property){"enabled", "b", NULL, entry->is_enabled};
    out[count++] = (struct menu_property){"visible", "b", NULL, !entry->is_hidden};
    if (entry->is_radio) {
        out[count++] = (struct menu_property){"toggle-type", "s", "radio", 0};
        out[count++] = (struct menu_property){"toggle-state", "i", NULL, entry->is_chosen};
    }
    return count;
}

static void append_value(sd_bus_message *out, const struct menu_property *property)
{
    if (property->text)
        libbus.message_append(out, "v", property->type, property->text);
    else
        libbus.message_append(out, "v", property->type, property->number);
}

/* The id and all properties: a panel's list of those that it wants is only a hint. */
static void append_entry(sd_bus_message *out, const struct menu *menu, int32_t id)
{
    struct menu_property properties[MOST_PROPERTIES];
    size_t count = list_properties(menu, id, properties);
    libbus.message_append(out, "i", id);
    libbus.message_open_container(out, 'a', "{sv}");
    for (size_t i = 0; i < count; i++) {
        libbus.message_open_container(out, 'e', "sv");
        libbus.message_append(out, "s", properties[i].name);
        append_value(out, &properties[i]);
        libbus.message_close_container(out);
    }
    libbus.message_close_container(out);
}

static bool is_known(int32_t id)
{
    return id >= 0 && id < MENU_COUNT;
}

/* With no ids, every entry. */
static void append_group(sd_bus_message *out, const struct menu *menu, const int32_t *ids,
                         size_t count)
{
    libbus.message_open_container(out, 'a', "(ia{sv})");
    for (size_t i = 0; i < (count ? count : MENU_COUNT); i++) {
        int32_t id = count ? ids[i] : (int32_t)i;
        if (!is_known(id))
            continue;
        libbus.message_open_container(out, 'r', "ia{sv}");
        append_entry(out, menu, id);
        libbus.message_close_container(out);
    }
    libbus.message_close_container(out);
}

static void append_layout(sd_bus_message *out, const struct menu *menu, int32_t id, bool is_deep)
{
    libbus.message_open_container(out, 'r', "ia{sv}av");
    append_entry(out, menu, id);
    libbus.message_open_container(out, 'a', "v");
    for (int32_t child = 1; is_deep && id == MENU_ROOT && child < MENU_COUNT; child++) {
        libbus.message_open_container(out, 'v', "(ia{sv}av)");
        append_layout(out, menu, child, false);
        libbus.message_close_container(out);
    }
    libbus.message_close_container(out);
    libbus.message_close_container(out);
}

static int send_and_free(const struct menu *menu, sd_bus_message *message)
{
    int status = libbus.send(menu->connection, message, NULL);
    libbus.message_unref(message);
    return status;
}

static int refuse_id(sd_bus_message *call, int32_t id)
{
    return libbus.reply_method_errorf(call, SD_BUS_ERROR_INVALID_ARGS, "no entry has id %d", id);
}

static int on_get_layout(sd_bus_message *call, void *menu, sd_bus_error *error)
{
    (void)error;
    int32_t id, depth;
    sd_bus_message *reply;
    if (libbus.message_read(call, "ii", &id, &depth) < 0)
        return -EINVAL;
    if (!is_known(id))
        return refuse_id(call, id);
    if (libbus.message_new_method_return(call, &reply) < 0)
        return -ENOMEM;
    libbus.message_append(reply, "u", REVISION);
    append_layout(reply, menu, id, depth != 0);
    return send_and_free(menu, reply);
}

static int on_get_group_properties(sd_bus_message *call, void *menu, sd_bus_error *error)
{
    (void)error;
    const void *ids;
    size_t size;
    sd_bus_message *reply;
    if (libbus.message_read_array(call, 'i', &ids, &size) < 0)
        return -EINVAL;
    if (libbus.message_new_method_return(call, &reply) < 0)
        return -ENOMEM;
    append_group(reply, menu, ids, size / sizeof(int32_t));
    return send_and_free(menu, reply);
}

static int on_get_property(sd_bus_message *call, void *menu, sd_bus_error *error)
{
    (void)error;
    int32_t id;
    const char *name;
    if (libbus.message_read(call, "is", &id, &name) < 0)
        return -EINVAL;
    if (!is_known(id))
        return refuse_id(call, id);
    struct menu_property properties[MOST_PROPERTIES];
    size_t count = list_properties(menu, id, properties);
    for (size_t i = 0; i < count; i++) {
        sd_bus_message *reply;
        if (strcmp(properties[i].name, name) != 0)
            continue;
        if (libbus.message_new_method_return(call, &reply) < 0)
            return -ENOMEM;
        append_value(reply, &properties[i]);
        return send_and_free(menu, reply);
    }
    return libbus.reply_method_errorf(call, SD_BUS_ERROR_INVALID_ARGS, "no such property");
}

/* Reads "isvu", and acts on it if the id is known. */
static int take_event(sd_bus_message *call, const struct menu *menu, int32_t *id)
{
    const char *kind;
    if (libbus.message_read(call, "is", id, &kind) < 0 || libbus.message_skip(call, "vu") < 0)
        return -EINVAL;
    if (is_known(*id) && !strcmp(kind, "clicked"))
        menu->clicked(menu->context, (enum menu_id)(*id));
    return 0;
}

static int on_event(sd_bus_message *call, void *menu, sd_bus_error *error)
{
    (void)error;
    int32_t id;
    if (take_event(call, menu, &id) < 0)
        return -EINVAL;
    return is_known(id) ? libbus.reply_method_return(call, "") : refuse_id(call, id);
}

/* Panels that see version 3 send their clicks this way only. The answer lists unknown ids. */
static int on_event_group(sd_bus_message *call, void *menu, sd_bus_error *error)
{
    (void)error;
    sd_bus_message *reply;
    if (libbus.message_enter_container(call, 'a', "(isvu)") < 0)
        return -EINVAL;
    if (libbus.message_new_method_return(call, &reply) < 0)
        return -ENOMEM;
    libbus.message_open_container(reply, 'a', "i");
    int32_t id;
    while (libbus.message_enter_container(call, 'r', "isvu") > 0 && !take_event(call, menu, &id)) {
        if (!is_known(id))
            libbus.message_append(reply, "i", id);
        libbus.message_exit_container(call);
    }
    libbus.message_close_container(reply);
    return send_and_free(menu, reply);
}

/* Both answer that nothing has changed: what the node says next is announced. */
static int on_about_to_show(sd_bus_message *call, void *context, sd_bus_error *error)
{
    (void)error;
    const struct menu *menu = context;
    menu->opening(menu->context);
    if (!strcmp(libbus.message_get_member(call), "AboutToShowGroup"))
        return libbus.reply_method_return(call, "aiai", 0, 0);
    return libbus.reply_method_return(call, "b", false);
}

static int get_constant(sd_bus *connection, const char *path, const char *interface,
                        const char *name, sd_bus_message *reply, void *menu, sd_bus_error *error)
{
    (void)connection, (void)path, (void)interface, (void)menu, (void)error;
    if (!strcmp(name, "Version"))
        return libbus.message_append(reply, "u", PROTOCOL);
    if (!strcmp(name, "IconThemePath"))
        return libbus.message_append(reply, "as", 0);
    return libbus.message_append(reply, "s", !strcmp(name, "Status") ? "normal" : "ltr");
}

static const sd_bus_vtable vtable[] = {
    BUS_VTABLE_START,
    SD_BUS_PROPERTY("Version", "u", get_constant, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Status", "s", get_constant, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("TextDirection", "s", get_constant, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("IconThemePath", "as", get_constant, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_METHOD("GetLayout", "iias", "u(ia{sv}av)", on_get_layout, 0),
    SD_BUS_METHOD("GetGroupProperties", "aias", "a(ia{sv})", on_get_group_properties, 0),
    SD_BUS_METHOD("GetProperty", "is", "v", on_get_property, 0),
    SD_BUS_METHOD("Event", "isvu", "", on_event, 0),
    SD_BUS_METHOD("EventGroup", "a(isvu)", "ai", on_event_group, 0),
    SD_BUS_METHOD("AboutToShow", "i", "b", on_about_to_show, 0),
    SD_BUS_METHOD("AboutToShowGroup", "ai", "aiai", on_about_to_show, 0),
    SD_BUS_SIGNAL("ItemsPropertiesUpdated", "a(ia{sv})a(ias)", 0),
    SD_BUS_SIGNAL("LayoutUpdated", "ui", 0),
    SD_BUS_VTABLE_END,
};

int menu_export(struct menu *menu)
{
    return libbus.add_object_vtable(menu->connection, NULL, MENU_PATH, INTERFACE, vtable, menu);
}

void menu_announce(const struct menu *menu)
{
    sd_bus_message *signal;
    if (libbus.message_new_signal(menu->connection, &signal, MENU_PATH, INTERFACE,
                                  "ItemsPropertiesUpdated") < 0)
        return;
    append_group(signal, menu, NULL, 0);
    libbus.message_append(signal, "a(ias)", 0);
    send_and_free(menu, signal);
}
