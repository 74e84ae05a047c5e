#include "node/wrapper/frozen_node.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/str.h"
#include "node/host/paths.h"

static bool find_note(char path[LIMIT_PATH])
{
    struct paths dirs;
    return !paths_find_local(&dirs, NULL) && text_format(path, LIMIT_PATH, "%s/frozen", dirs.local);
}

void frozen_node_note(int64_t cpu_ns)
{
    char path[LIMIT_PATH], text[24];
    if (find_note(path) && text_format(text, sizeof text, "%" PRId64, cpu_ns))
        file_replace(path, span_of_text(text), 0600, NULL);
}

bool frozen_node_is_known(int64_t cpu_ns)
{
    char path[LIMIT_PATH], text[24];
    return cpu_ns && find_note(path) && file_read_line(path, text, sizeof text) &&
           strtoll(text, NULL, 10) == cpu_ns;
}
