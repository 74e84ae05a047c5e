#include "node/stats/replies.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/control/client.h"
#include "node/control/status.h"
#include "node/proto/control.h"

static struct stats_reply *read_reply(const wire_value *map)
{
    struct control_stats_node node = WIRE_READ(control_stats_node, map);
    struct stats_reply *reply = mem_new(sizeof *reply);
    reply->member = status_read_member(node.member);
    reply->is_self = node.self;
    reply->has_answer = node.answer.size && !wire_parse(&reply->answer, node.answer, NULL);
    if (!reply->has_answer && !span_to_text(node.reason, reply->reason, sizeof reply->reason))
        text_copy(reply->reason, sizeof reply->reason, "its answer is malformed");
    text_make_printable(reply->reason);
    return reply;
}

static int compare_replies(const void *first, const void *second)
{
    const struct stats_reply *a = *(struct stats_reply *const *)first,
                             *b = *(struct stats_reply *const *)second;
    int order = strverscmp(a->member.status.name, b->member.status.name);
    if (!order)
        order = b->has_answer - a->has_answer;
    return order ? order : memcmp(&a->member.id, &b->member.id, sizeof a->member.id);
}

/* A node that restarts has a new id and the same history: its former self is not missing. */
static void drop_former_selves(struct stats_replies *replies)
{
    size_t kept = 0;
    for (size_t i = 0; i < replies->all.count; i++) {
        struct stats_reply *reply = replies->all.items[i];
        const struct member *last = kept ? &replies->all.items[kept - 1]->member : NULL;
        if (last && !reply->has_answer && !strcmp(last->status.name, reply->member.status.name) &&
            !memcmp(last->address.ip, reply->member.address.ip, sizeof last->address.ip))
            free(reply);
        else
            replies->all.items[kept++] = reply;
    }
    replies->all.count = kept;
}

void replies_read(struct stats_replies *replies, const wire_value *message)
{
    const wire_value *nodes = WIRE_READ(control_stats_reply, message).nodes;
    for (size_t i = 0; i < wire_count(nodes) && i < LIMIT_MEMBERS; i++)
        VEC_PUSH(replies->all, read_reply(wire_at(nodes, i)));
    if (replies->all.count)
        qsort(replies->all.items, replies->all.count, sizeof(struct stats_reply *),
              compare_replies);
    drop_former_selves(replies);
}

int replies_fetch(struct stats_replies *replies, int fd, struct span request, struct err *err)
{
    struct wire_doc doc;
    *replies = (struct stats_replies){0};
    if (fd < 0)
        return -1;
    int status = control_exchange(fd, request, &replies->bytes, &doc, err);
    close(fd);
    if (status) {
        buf_free(&replies->bytes);
        return -1;
    }
    replies_read(replies, &doc.root);
    wire_doc_free(&doc);
    return 0;
}

void replies_free(struct stats_replies *replies)
{
    for (size_t i = 0; i < replies->all.count; i++) {
        if (replies->all.items[i]->has_answer)
            wire_doc_free(&replies->all.items[i]->answer);
        free(replies->all.items[i]);
    }
    free(replies->all.items);
    buf_free(&replies->bytes);
}

const wire_value *reply_answer(const struct stats_reply *reply)
{
    return reply->has_answer ? &reply->answer.root : NULL;
}

json_t *replies_missing_json(const struct stats_replies *replies)
{
    json_t *missing = json_array();
    for (size_t i = 0; i < replies->all.count; i++) {
        const struct stats_reply *reply = replies->all.items[i];
        if (reply->has_answer)
            continue;
        json_t *node = json_put(missing, NULL, json_object());
        json_put_text(node, "name", reply->member.status.name);
        json_put_text(node, "reason", reply->reason);
    }
    return missing;
}
