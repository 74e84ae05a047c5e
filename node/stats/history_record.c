#include "node/stats/history_record.h"

#include <endian.h>
#include <string.h>

#define LOOKED_UP 0x80

/* 24 bits of FNV-1a, by words. It finds damage, not forgery. */
static uint32_t checksum(const uint32_t words[4])
{
    uint32_t tag = words[3] & 0xff;
    uint64_t sum = 0xcbf29ce484222325;
    for (int i = 0; i < 4; i++) {
        sum = (sum ^ (i < 3 ? words[i] : tag)) * 0x100000001b3;
        sum ^= sum >> 32;
    }
    return (uint32_t)sum << 8 | tag;
}

void history_record_append(struct buf *out, const struct history_record *record)
{
    uint32_t words[4] = {record->ended, record->ms, record->amount,
                         record->kind | (record->was_looked_up ? LOOKED_UP : 0)};
    words[3] = checksum(words);
    for (int i = 0; i < 4; i++)
        words[i] = htole32(words[i]);
    buf_append(out, words, sizeof words);
}

bool history_record_read(struct history_record *record, const uint8_t bytes[HISTORY_RECORD_SIZE])
{
    uint32_t words[4];
    memcpy(words, bytes, sizeof words);
    for (int i = 0; i < 4; i++)
        words[i] = le32toh(words[i]);
    uint32_t kind = words[3] & (LOOKED_UP - 1);
    if (kind >= HISTORY_KINDS || words[3] != checksum(words))
        return false;
    *record = (struct history_record){(enum history_kind)kind, words[3] & LOOKED_UP, words[0],
                                      words[1], words[2]};
    return true;
}
