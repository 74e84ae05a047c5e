#include "node/lender/download.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/lender/worker.h"
#include "node/peer_protocol.h"
#include "node/send.h"
#include "toolchain/command/scope.h"
#include "toolchain/files/fact.h"

struct download {
    uint32_t id;
    struct hash hash;
    bool is_public;
    uint64_t left;
    struct draft *draft; /* NULL before the first chunk, and after a failure to store */
    char *failure;
};

struct order {
    struct borrower *borrower;
    struct buf message;
    struct wire_out ids;
};

static bool is_stored(const struct borrower *borrower, const struct fact *fact)
{
    char path[LIMIT_PATH];
    shelf_path(&borrower->shelf, &fact->hash, fact->is_public, path);
    return !access(path, F_OK);
}

static void order_add(struct order *order, const struct fact *fact)
{
    struct table *downloads = &order->borrower->downloads;
    struct span key = span_of(&fact->id, sizeof fact->id);
    if (table_get(downloads, key))
        return;
    struct download *download = mem_new(sizeof *download);
    *download = (struct download){
        .id = fact->id, .hash = fact->hash, .is_public = fact->is_public, .left = fact->size};
    table_put(downloads, key, download);
    if (!order->message.size) {
        struct wire_out out = wire_begin_message(&order->message, PEER_FETCH);
        order->ids = wire_put_array(&out, "ids");
    }
    wire_put_uint(&order->ids, NULL, fact->id);
}

static void order_send(struct order *order)
{
    if (order->message.size)
        send_and_free(order->borrower->channel, &order->message);
}

/* Only a guess: the supervisor compares hashes, and asks for the file if they differ. */
static bool seems_installed(const struct fact *fact)
{
    struct stat status;
    return fact->is_public && scope_is_system_path(fact->path) && !lstat(fact->path, &status) &&
           (uint64_t)status.st_size == fact->size && scope_is_public(fact->path, &status);
}

static void consider(void *context, const struct fact *fact)
{
    struct order *order = context;
    if (fact->has_hash && order->borrower->downloads.count < LIMIT_OBSERVATIONS &&
        !seems_installed(fact) && !is_stored(order->borrower, fact))
        order_add(order, fact);
}

int download_foreseen(struct borrower *borrower, struct span sealed_facts, struct err *err)
{
    struct order order = {.borrower = borrower};
    int status = fact_batch_read(sealed_facts, consider, &order, err);
    order_send(&order);
    return status;
}

void download_for_worker(struct worker *worker, const wire_value *message)
{
    struct order order = {.borrower = worker->borrower};
    struct fact fact = {.id = wire_u32(message, "id"),
                        .size = wire_uint(message, "size"),
                        .is_public = wire_bool(message, "public")};
    wire_exact(message, "hash", &fact.hash, sizeof fact.hash);
    if (is_stored(worker->borrower, &fact)) {
        worker_answer(worker, NULL);
        return;
    }
    worker->awaited_file = fact.id;
    order_add(&order, &fact);
    order_send(&order);
}

static void free_download(void *value)
{
    struct download *download = value;
    if (download->draft)
        draft_discard(download->draft);
    free(download->failure);
    free(download);
}

static void store_chunk(struct borrower *borrower, struct download *download, struct span bytes)
{
    struct err err;
    if (download->failure)
        return;
    if (!download->draft)
        download->draft = draft_start(&borrower->shelf, &download->hash, download->is_public, &err);
    if (!download->draft || draft_add(download->draft, bytes, &err))
        download->failure = mem_copy_text(err.text);
    borrower->lending->stored_since_trim += bytes.size + 4 * KIB;
}

/* A wrong hash is not the lender's failure: the task ends, and the origin finds it stale. */
static void complete(struct borrower *borrower, struct download *download)
{
    struct lending *lending = borrower->lending;
    struct err err = {0};
    if (!download->failure) {
        if (draft_publish(download->draft, &err) && err.number)
            download->failure = mem_copy_text(err.text);
        download->draft = NULL;
    }
    for (size_t i = 0; i < lending->workers.count; i++) {
        struct worker *worker = lending->workers.items[i];
        if (worker->borrower == borrower && worker->awaited_file == download->id)
            worker_answer(worker, download->failure);
    }
    table_remove(&borrower->downloads, span_of(&download->id, sizeof download->id));
    borrower->filling = NULL;
    free_download(download);
}

int download_receive(struct borrower *borrower, const wire_value *message, struct err *err)
{
    uint32_t id = wire_u32(message, "id");
    struct download *download = table_get(&borrower->downloads, span_of(&id, sizeof id));
    if (!download || !id || (borrower->filling && borrower->filling != download))
        return err_set(err, "it sent a file out of turn");
    struct buf bytes = {0};
    int status = decompress_block(wire_bytes(message, "data"), MIN_OF(download->left, LIMIT_CHUNK),
                                  &bytes, err);
    if (!status) {
        borrower->filling = download;
        download->left -= bytes.size;
        store_chunk(borrower, download, buf_span(&bytes));
        if (wire_bool(message, "last"))
            complete(borrower, download);
    }
    buf_free(&bytes);
    return status;
}

void download_abandon_all(struct borrower *borrower)
{
    table_free(&borrower->downloads, free_download);
}
