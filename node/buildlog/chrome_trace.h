/* A build as Trace Event JSON, and as a page that draws it. Both append. */
#pragma once

#include "node/buildlog/reader.h"

void events_write_json(const struct story *story, struct buf *out);
void events_write_page(const struct story *story, struct buf *out);
