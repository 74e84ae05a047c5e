/* The file is a msgpack map and then its hash. */
#include "node/cluster/saved_state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "crypto/hash.h"
#include "gossip/update.h"

#define FILE_NAME "membership"
#define FILE_VERSION 2
#define MOST_FILE (64 * KIB)
#define BOOT_ID_SIZE 40

static void read_boot_id(char out[BOOT_ID_SIZE])
{
    file_read_line("/proc/sys/kernel/random/boot_id", out, BOOT_ID_SIZE);
}

bool saved_state_add_contact(struct saved_state *saved, const struct address *address)
{
    struct address *contacts = saved->contacts;
    for (size_t i = 0; i < saved->contact_count; i++)
        if (address_equal(&contacts[i], address))
            return false;
    if (saved->contact_count == SAVED_CONTACTS)
        memmove(contacts, contacts + 1, --saved->contact_count * sizeof *contacts);
    contacts[saved->contact_count++] = *address;
    return true;
}

/* The door's deadline means something only until the PC restarts; after that the door is shut. */
static void read_door(struct cluster_state *state, const wire_value *root)
{
    char then[BOOT_ID_SIZE], now[BOOT_ID_SIZE];
    cluster_state_merge(state, 0, root);
    read_boot_id(now);
    wire_text(root, "boot", then, sizeof then);
    state->door_until = *now && !strcmp(then, now) ? wire_uint(root, "door_until") : 0;
}

static void read_door_interfaces(struct door_interfaces *interfaces, const wire_value *root)
{
    const wire_value *carrier_ids = wire_get(root, "door_links");
    interfaces->serial = wire_uint(root, "door_links_serial");
    interfaces->count = MIN_OF(wire_count(carrier_ids), DOOR_INTERFACES);
    for (size_t i = 0; i < interfaces->count; i++)
        interfaces->carrier_ids[i] = wire_as_uint(wire_at(carrier_ids, i));
}

static int read_fields(struct saved_state *out, const wire_value *root, struct err *err)
{
    if (wire_uint(root, "version") > FILE_VERSION)
        return err_set(err, "was written by a newer mesh; upgrade this PC");
    if (!wire_exact(root, "key", &out->key, sizeof out->key))
        return err_set(err, "is damaged; restore it");
    out->is_private = wire_bool(root, "private");
    wire_exact(root, "retired", out->retired, sizeof out->retired);
    read_door(&out->state, root);
    if (out->state.door_until)
        read_door_interfaces(&out->door_interfaces, root);
    const wire_value *contacts = wire_get(root, "contacts");
    for (size_t i = 0; i < wire_count(contacts); i++) {
        struct address address;
        if (address_unpack(&address, wire_as_bytes(wire_at(contacts, i))))
            saved_state_add_contact(out, &address);
    }
    return 0;
}

static int parse(struct saved_state *out, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    if (bytes.size <= sizeof(struct hash))
        return err_set(err, "is damaged; restore it");
    struct span map = span_of(bytes.data, bytes.size - sizeof(struct hash));
    struct hash sum = hash_bytes(map);
    if (memcmp(&sum, map.data + map.size, sizeof sum) != 0 || wire_parse(&doc, map, NULL))
        return err_set(err, "is damaged; restore it");
    int status = read_fields(out, &doc.root, err);
    wire_doc_free(&doc);
    return status;
}

static void wipe(struct buf *bytes)
{
    if (bytes->data)
        sodium_memzero(bytes->data, bytes->size);
    buf_free(bytes);
}

int saved_state_load(struct saved_state *out, const char *dir, struct err *err)
{
    char *path = path_join(dir, FILE_NAME);
    struct buf bytes = {0};
    struct err cause = {0};
    int status = 1;
    *out = (struct saved_state){0};
    if (file_read(path, MOST_FILE, &bytes, &cause))
        status = cause.number == ENOENT
                     ? 0
                     : err_set(err, "cannot read the stored membership: %s", cause.text);
    else if (parse(out, buf_span(&bytes), &cause))
        status = err_set(err, "%s %s, or run `mesh leave` and join again", path, cause.text);
    wipe(&bytes);
    free(path);
    return status;
}

static void write_fields(const struct saved_state *saved, struct buf *bytes)
{
    char boot[BOOT_ID_SIZE];
    read_boot_id(boot);
    struct wire_out root = wire_begin(bytes);
    wire_put_uint(&root, "version", FILE_VERSION);
    wire_put_bytes(&root, "key", span_of(&saved->key, sizeof saved->key));
    wire_put_bool(&root, "private", saved->is_private);
    wire_put_bytes(&root, "retired", span_of(saved->retired, sizeof saved->retired));
    wire_put_text(&root, "boot", boot);
    wire_put_uint(&root, "door_until", saved->state.door_until);
    cluster_state_write(&saved->state, 0, &root);
    wire_put_uint(&root, "door_links_serial", saved->door_interfaces.serial);
    struct wire_out carrier_ids = wire_put_array(&root, "door_links");
    for (size_t i = 0; i < saved->door_interfaces.count; i++)
        wire_put_uint(&carrier_ids, NULL, saved->door_interfaces.carrier_ids[i]);
    struct wire_out contacts = wire_put_array(&root, "contacts");
    for (size_t i = 0; i < saved->contact_count; i++) {
        uint8_t packed[PACKED_ADDRESS_MOST];
        size_t size = address_pack(&saved->contacts[i], packed);
        wire_put_bytes(&contacts, NULL, span_of(packed, size));
    }
}

int saved_state_save(const struct saved_state *saved, const char *dir, struct err *err)
{
    struct buf bytes = {0};
    char *path = path_join(dir, FILE_NAME);
    buf_reserve(&bytes, KIB); /* growing would leave copies of the key behind */
    write_fields(saved, &bytes);
    struct hash sum = hash_bytes(buf_span(&bytes));
    buf_append(&bytes, &sum, sizeof sum);
    int status = file_make_dirs(dir, 0700, err);
    if (!status)
        status = file_replace(path, buf_span(&bytes), 0600, err);
    wipe(&bytes);
    free(path);
    return status;
}

int saved_state_delete(const char *dir, struct err *err)
{
    char *path = path_join(dir, FILE_NAME);
    int status = unlink(path) && errno != ENOENT ? err_system(err, "cannot delete %s", path) : 0;
    free(path);
    return status;
}

bool saved_state_exists(const char *dir)
{
    char *path = path_join(dir, FILE_NAME);
    bool exists = !access(path, F_OK);
    free(path);
    return exists;
}
