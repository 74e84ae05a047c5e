/* Brings an origin's files into the CAS, if possible before a task needs them. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/log.h"
#include "node/lender/state.h"
#include "toolchain/inputs/fact.h"
#include "toolchain/policy/access_policy.h"

/* How far a lender may fall behind half the pace of its relay before it stops being one. */
#define MOST_LAG_MS 1500

struct download {
    struct origin_conn *conn;
    uint32_t id;
    struct hash hash;
    bool is_public;
    uint64_t size, left, written;
    struct cas_writer *writer; /* NULL before the first chunk, and after a failure to store */
    char *failure;
    bool is_streaming; /* from the origin */

    struct relay_spool *spool; /* NULL unless other lenders may take it from here */
    struct relay_pull *pull;   /* NULL unless it is coming from another lender */
    bool was_referred, has_relayed_bytes;
    uint64_t chunk_at, lag_ms;
};

struct fetch_request {
    struct origin_conn *conn;
    struct buf message;
    struct wire_out ids;
};

static bool is_stored(const struct origin_conn *conn, const struct fact *fact)
{
    char path[LIMIT_PATH];
    cas_scope_path(&conn->cas_scope, &fact->hash, fact->is_public, path);
    return !access(path, F_OK);
}

static void request_add(struct fetch_request *request, const struct fact *fact)
{
    struct hashmap *downloads = &request->conn->downloads;
    struct span key = span_of(&fact->id, sizeof fact->id);
    if (hashmap_get(downloads, key))
        return;
    struct download *download = mem_new(sizeof *download);
    *download = (struct download){.conn = request->conn,
                                  .id = fact->id,
                                  .hash = fact->hash,
                                  .is_public = fact->is_public,
                                  .size = fact->size,
                                  .left = fact->size};
    if (fact->is_public && fact->size > PEER_RELAY_ABOVE)
        download->spool = spool_open(request->conn, &fact->hash, fact->size);
    hashmap_put(downloads, key, download);
    request->conn->lender->download_count++;
    if (!request->message.size) {
        struct wire_out out = WIRE_BEGIN(&request->message, peer_fetch, .direct = false);
        request->ids = wire_put_array(&out, WIRE_KEY(peer_fetch, ids));
    }
    wire_put_uint(&request->ids, NULL, fact->id);
}

static void request_send(struct fetch_request *request)
{
    if (request->message.size)
        send_and_free(request->conn->channel, &request->message);
}

/* Only a guess: the supervisor compares hashes, and asks for the file if they differ. */
static bool seems_installed(const struct fact *fact)
{
    struct stat status;
    return fact->is_public && access_is_system_path(fact->path) && !lstat(fact->path, &status) &&
           (uint64_t)status.st_size == fact->size && access_is_public(fact->path, &status);
}

static void consider(void *context, const struct fact *fact)
{
    struct fetch_request *request = context;
    if (fact->has_hash && !fact->content.size &&
        request->conn->downloads.count < LIMIT_OBSERVATIONS &&
        request->conn->lender->download_count < LIMIT_DOWNLOADS && !seems_installed(fact) &&
        !is_stored(request->conn, fact))
        request_add(request, fact);
}

int download_prefetch(struct origin_conn *conn, struct span facts, struct err *err)
{
    struct fetch_request request = {.conn = conn};
    int status = fact_batch_read(facts, consider, &request, err);
    request_send(&request);
    return status;
}

void download_for_sandbox(struct pooled_sandbox *sandbox, const wire_value *message)
{
    struct fetch_request request = {.conn = sandbox->conn};
    struct supervisor_fetch fetch = WIRE_READ(supervisor_fetch, message);
    struct fact fact = {
        .id = fetch.id, .hash = fetch.hash, .size = fetch.size, .is_public = fetch.public};
    if (is_stored(sandbox->conn, &fact)) {
        sandbox_pool_answer(sandbox, NULL);
        return;
    }
    sandbox->awaited_file = fact.id;
    request_add(&request, &fact);
    request_send(&request);
}

static void forget_writer(struct download *download)
{
    download->conn->lender->arriving -= download->written;
    download->written = 0;
    download->writer = NULL;
}

static void free_download(void *value)
{
    struct download *download = value;
    if (download->pull)
        relay_pull_end(download->pull);
    if (download->spool)
        spool_release(download->spool, false);
    if (download->writer)
        cas_writer_discard(download->writer);
    forget_writer(download);
    download->conn->lender->download_count--;
    free(download->failure);
    free(download);
}

/* Asks for the rest of the file, so lenders further down the chain only see a pause. */
void download_from_origin(struct download *download, const char *why)
{
    log_info("a relay failed, so the origin sends the file from byte %ju: %s",
             (uintmax_t)(download->size - download->left), why);
    if (download->pull)
        relay_pull_end(download->pull);
    download->pull = NULL;
    struct buf message = {0};
    struct wire_out out =
        WIRE_BEGIN(&message, peer_fetch, .direct = true, .from = download->size - download->left);
    struct wire_out ids = wire_put_array(&out, WIRE_KEY(peer_fetch, ids));
    wire_put_uint(&ids, NULL, download->id);
    send_and_free(download->conn->channel, &message);
}

static void store_bytes(struct download *download, struct span bytes)
{
    struct origin_conn *conn = download->conn;
    struct err err;
    download->left -= bytes.size;
    if (download->failure)
        return;
    /* Trimming the CAS frees nothing of a file that is still open. */
    if (conn->lender->arriving + bytes.size > LIMIT_ARRIVING) {
        download->failure = mem_copy_text("too many large files are arriving at once");
        return;
    }
    conn->lender->arriving += bytes.size;
    download->written += bytes.size;
    if (!download->writer)
        download->writer =
            cas_writer_start(&conn->cas_scope, &download->hash, download->is_public, &err);
    if (!download->writer || cas_writer_add(download->writer, bytes, &err))
        download->failure = mem_copy_text(err.text);
    conn->lender->stored_since_trim += bytes.size + 4 * KIB;
}

static void start_over(struct download *download)
{
    download->left = download->size;
    download->has_relayed_bytes = false;
    download->spool = spool_open(download->conn, &download->hash, download->size);
    download_from_origin(download, "the file's hash is wrong");
}

/* A wrong hash from the origin is not the lender's failure: the task ends, and the origin finds it
 * stale. */
static void complete(struct download *download)
{
    struct origin_conn *conn = download->conn;
    struct lender *lender = conn->lender;
    struct err err = {0};
    bool is_sound = false;
    if (!download->failure) {
        is_sound = !cas_writer_publish(download->writer, &err);
        forget_writer(download);
        if (!is_sound && err.number)
            download->failure = mem_copy_text(err.text);
    }
    if (download->spool)
        spool_release(download->spool, is_sound);
    download->spool = NULL;
    conn->streams -= download->is_streaming;
    download->is_streaming = false;
    if (!is_sound && !download->failure && download->has_relayed_bytes) {
        start_over(download);
        return;
    }
    for (size_t i = 0; i < lender->sandboxes.count; i++) {
        struct pooled_sandbox *sandbox = lender->sandboxes.items[i];
        if (sandbox->conn == conn && sandbox->awaited_file == download->id)
            sandbox_pool_answer(sandbox, download->failure);
    }
    hashmap_remove(&conn->downloads, span_of(&download->id, sizeof download->id));
    free_download(download);
}

/* Each relay says at what pace it got the file, so the one lender that slows a chain down knows
 * it, and lets those behind it go. */
static void pass_on(struct download *download, const struct chunk *chunk)
{
    uint64_t now = uv_now(download->conn->lender->loop);
    uint64_t gap_ms = download->chunk_at ? now - download->chunk_at : 0;
    download->chunk_at = now;
    if (download->pull) {
        uint64_t allowed_ms = 2 * (uint64_t)chunk->gap_ms;
        download->lag_ms += gap_ms;
        download->lag_ms -= MIN_OF(download->lag_ms, allowed_ms);
        if (download->lag_ms > MOST_LAG_MS)
            spool_withdraw(download->spool);
    }
    spool_add(download->spool, chunk->data, chunk->last, (uint32_t)gap_ms);
}

static int take_chunk(struct download *download, const struct chunk *chunk, struct err *err)
{
    struct buf bytes = {0};
    int status = decompress_block(chunk->data, MIN_OF(download->left, LIMIT_CHUNK), &bytes, err);
    if (!status && download->pull && !chunk->last && bytes.size < LIMIT_CHUNK)
        status = err_set(err, "it sent a short chunk");
    if (!status) {
        download->has_relayed_bytes |= download->pull != NULL;
        if (download->spool)
            pass_on(download, chunk);
        store_bytes(download, buf_span(&bytes));
        if (chunk->last)
            complete(download);
    }
    buf_free(&bytes);
    return status;
}

/* NULL unless the origin is expected to send it. */
static struct download *find_awaited(const struct origin_conn *conn, uint64_t number)
{
    uint32_t id = (uint32_t)number;
    struct download *download = hashmap_get(&conn->downloads, span_of(&id, sizeof id));
    return download && id && id == number && !download->pull ? download : NULL;
}

int download_receive(struct origin_conn *conn, const struct chunk *chunk, struct err *err)
{
    struct download *download = find_awaited(conn, chunk->id);
    if (!download || (!download->is_streaming && conn->streams >= LIMIT_STREAMS))
        return err_set(err, "it sent a file out of turn");
    conn->streams += !download->is_streaming;
    download->is_streaming = true;
    return take_chunk(download, chunk, err);
}

int download_receive_bundle(struct origin_conn *conn, const wire_value *message, struct err *err)
{
    struct peer_bundle bundle = WIRE_READ(peer_bundle, message);
    size_t count = wire_count(bundle.ids);
    if (count > LIMIT_BUNDLE || count != wire_count(bundle.blocks))
        return err_set(err, "it sent a malformed bundle");
    for (size_t i = 0; i < count; i++) {
        struct download *download = find_awaited(conn, wire_as_uint(wire_at(bundle.ids, i)));
        struct chunk whole = {.data = wire_as_bytes(wire_at(bundle.blocks, i)), .last = true};
        if (!download)
            return err_set(err, "it sent a file out of turn");
        if (take_chunk(download, &whole, err))
            return -1;
    }
    return 0;
}

void download_on_relayed(struct download *download, const struct chunk *chunk)
{
    struct err err;
    if (take_chunk(download, chunk, &err))
        download_from_origin(download, err.text);
}

int download_follow_referral(struct origin_conn *conn, const wire_value *message, struct err *err)
{
    struct peer_refer referral = WIRE_READ(peer_refer, message);
    struct download *download = find_awaited(conn, referral.id);
    if (!download || download->was_referred || download->is_streaming)
        return err_set(err, "it sent a referral out of turn");
    download->was_referred = true;
    if (download->spool)
        download->pull = relay_pull_start(conn, &referral.node, &download->hash, download);
    if (!download->pull)
        download_from_origin(download, download->spool ? "it is not a known member"
                                                       : "there is no spool for the file");
    return 0;
}

void download_abandon_all(struct origin_conn *conn)
{
    hashmap_free(&conn->downloads, free_download);
}
