/* A build as Trace Event JSON, and as a page that draws it. Both append. */
#pragma once

#include "node/buildlog/reader.h"

void chrome_trace_write_json(const struct logged_build *build, struct buf *out);
void chrome_trace_write_page(const struct logged_build *build, struct buf *out);
