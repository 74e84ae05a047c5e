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

bool membership_add_contact(struct membership *membership, const struct address *address)
{
    struct address *contacts = membership->contacts;
    for (size_t i = 0; i < membership->contact_count; i++)
        if (address_equal(&contacts[i], address))
            return false;
    if (membership->contact_count == MEMBERSHIP_CONTACTS)
        memmove(contacts, contacts + 1, --membership->contact_count * sizeof *contacts);
    contacts[membership->contact_count++] = *address;
    return true;
}

/* The door's deadline means something only until the PC restarts; after that the door is shut. */
static void read_door(struct charter *charter, const wire_value *root)
{
    char then[BOOT_ID_SIZE], now[BOOT_ID_SIZE];
    charter_merge(charter, 0, root);
    read_boot_id(now);
    wire_text(root, "boot", then, sizeof then);
    charter->door_until = *now && !strcmp(then, now) ? wire_uint(root, "door_until") : 0;
}

static void read_door_links(struct door_links *links, const wire_value *root)
{
    const wire_value *pluggings = wire_get(root, "door_links");
    links->serial = wire_uint(root, "door_links_serial");
    links->count = MIN_OF(wire_count(pluggings), DOOR_LINKS);
    for (size_t i = 0; i < links->count; i++)
        links->pluggings[i] = wire_as_uint(wire_at(pluggings, i));
}

static int read_fields(struct membership *out, const wire_value *root, struct err *err)
{
    if (wire_uint(root, "version") > FILE_VERSION)
        return err_set(err, "was written by a newer mesh; upgrade this PC");
    if (!wire_exact(root, "key", &out->key, sizeof out->key))
        return err_set(err, "is damaged; restore it");
    out->is_private = wire_bool(root, "private");
    wire_exact(root, "retired", out->retired, sizeof out->retired);
    read_door(&out->charter, root);
    if (out->charter.door_until)
        read_door_links(&out->door_links, root);
    const wire_value *contacts = wire_get(root, "contacts");
    for (size_t i = 0; i < wire_count(contacts); i++) {
        struct address address;
        if (address_unpack(&address, wire_as_bytes(wire_at(contacts, i))))
            membership_add_contact(out, &address);
    }
    return 0;
}

static int parse(struct membership *out, struct span bytes, struct err *err)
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

int membership_load(struct membership *out, const char *dir, struct err *err)
{
    char *path = path_join(dir, FILE_NAME);
    struct buf bytes = {0};
    struct err cause = {0};
    int status = 1;
    *out = (struct membership){0};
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

static void write_fields(const struct membership *membership, struct buf *bytes)
{
    char boot[BOOT_ID_SIZE];
    read_boot_id(boot);
    struct wire_out root = wire_begin(bytes);
    wire_put_uint(&root, "version", FILE_VERSION);
    wire_put_bytes(&root, "key", span_of(&membership->key, sizeof membership->key));
    wire_put_bool(&root, "private", membership->is_private);
    wire_put_bytes(&root, "retired", span_of(membership->retired, sizeof membership->retired));
    wire_put_text(&root, "boot", boot);
    wire_put_uint(&root, "door_until", membership->charter.door_until);
    charter_write(&membership->charter, 0, &root);
    wire_put_uint(&root, "door_links_serial", membership->door_links.serial);
    struct wire_out pluggings = wire_put_array(&root, "door_links");
    for (size_t i = 0; i < membership->door_links.count; i++)
        wire_put_uint(&pluggings, NULL, membership->door_links.pluggings[i]);
    struct wire_out contacts = wire_put_array(&root, "contacts");
    for (size_t i = 0; i < membership->contact_count; i++) {
        uint8_t packed[PACKED_ADDRESS_MOST];
        size_t size = address_pack(&membership->contacts[i], packed);
        wire_put_bytes(&contacts, NULL, span_of(packed, size));
    }
}

int membership_save(const struct membership *membership, const char *dir, struct err *err)
{
    struct buf bytes = {0};
    char *path = path_join(dir, FILE_NAME);
    buf_reserve(&bytes, KIB); /* growing would leave copies of the key behind */
    write_fields(membership, &bytes);
    struct hash sum = hash_bytes(buf_span(&bytes));
    buf_append(&bytes, &sum, sizeof sum);
    int status = file_make_dirs(dir, 0700, err);
    if (!status)
        status = file_replace(path, buf_span(&bytes), 0600, err);
    wipe(&bytes);
    free(path);
    return status;
}

int membership_delete(const char *dir, struct err *err)
{
    char *path = path_join(dir, FILE_NAME);
    int status = unlink(path) && errno != ENOENT ? err_system(err, "cannot delete %s", path) : 0;
    free(path);
    return status;
}

bool membership_exists(const char *dir)
{
    char *path = path_join(dir, FILE_NAME);
    bool exists = !access(path, F_OK);
    free(path);
    return exists;
}
