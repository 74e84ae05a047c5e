/* Frames: how messages are delimited on every stream. Four bytes of length, big-endian, then
 * that many bytes. The blocking calls serve the processes that have no event loop. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define FRAME_HEADER 4

void frame_append(struct buf *stream, struct span message);
/* Takes the next frame off the front of `stream`: 1 if it was whole, 0 if more bytes are needed,
 * -1 if it claims more than `most`. */
int frame_take(struct span *stream, size_t most, struct span *message, struct err *err);

/* Never raises SIGPIPE. */
int frame_send(int socket_fd, struct span message, struct err *err);
/* The same, and passes `fd` along unless it is -1. */
int frame_send_with_fd(int socket_fd, struct span message, int fd, struct err *err);
/* Replaces the contents of `message`. The end of the stream is an error too. */
int frame_receive(int socket_fd, size_t most, struct buf *message, struct err *err);
/* The same. A descriptor that was passed along replaces `*fd`, which is closed unless it is -1. */
int frame_receive_with_fd(int socket_fd, size_t most, struct buf *message, int *fd,
                          struct err *err);
