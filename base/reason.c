#include "base/reason.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/str.h"

static const char generic_advice[] = "See \"What runs locally\" in docs/using.md.";

static const struct {
    const char *text, *advice;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"", generic_advice},
    [REASON_COMMAND] = {"it cannot run on a peer", generic_advice},
    [REASON_LINK] = {"it links", "Nothing. MESH_LINK=remote sends links to peers all the same."},
    [REASON_CLOCK] = {"it reads the clock (__DATE__, __TIME__ or the like)",
                      "Set SOURCE_DATE_EPOCH or MESH_REPRODUCIBLE=1, or drop __DATE__ and "
                      "__TIME__."},
    [REASON_ULIMIT] = {"it has a resource limit", "Lift that limit for the build."},
    [REASON_CONTAINER] = {"it runs in another container or chroot than the node",
                          "Give it /proc and MESH_SOCKET; see `mesh help container`."},
    [REASON_FORBIDDEN] = {"the administrator does not allow borrowing",
                          "Ask the administrator; see docs/administering.md."},
    [REASON_ERRORS] = {"it has errors, which are always confirmed locally",
                       "Fix the errors. A command that fails is run here, so that its messages "
                       "are exact."},
    [REASON_UNSTABLE_INPUT] = {"a file kept changing",
                               "Let the file be written before the compile starts."},
    [REASON_VERIFYING] = {"a peer's result is being verified",
                          "Nothing: a share of results is checked here; see docs/security.md."},
    [REASON_FREE_CORE] = {"a core here was free", "Nothing: this PC's own cores take their share."},
    [REASON_COMPILED_AHEAD] = {"a core here compiled it ahead",
                               "Nothing: this PC's own cores take their share."},
    [REASON_NO_PEER] = {"no peer is lending",
                        "Run `mesh up` on other PCs; `mesh status` shows which lend."},
    [REASON_PEERS_UNUSABLE] = {"no peer could run it",
                               "`mesh status` shows the peers, and node.log what went wrong."},
    [REASON_PEERS_BUSY] = {"every peer is busy", "Add PCs, or build when the room is quieter."},
    [REASON_PEER_SLOW] = {"a peer took too long over it",
                          "A peer was slow or in use; `mesh trace` shows which."},
    [REASON_PEER_FAULT] = {"it failed on a peer", "That peer's node.log has more."},
    [REASON_ARCHITECTURE] = {"no peer can run its kind",
                             "Install the cross compiler on the peers; see docs/using.md."},
    [REASON_PROCESSOR] = {"no peer has this PC's processor, which -march=native names",
                          "Name the processor, as in -march=x86-64-v3."},
    [REASON_MEMORY] = {"no peer has the memory for it",
                       "Split the source, or let a peer lend more memory."},
    [REASON_DISK] = {"there is no space here to receive its result",
                     "Free some space on the disk that holds the node's directory."},
    [REASON_UNACCEPTED] = {"no PC that lends has been accepted; run `mesh trust`",
                           "Run `mesh trust`, which lists the PCs and asks."},
};

struct reason reason_of(enum reason_code code)
{
    return reason_format(code, "%s", reasons[code].text);
}

struct reason reason_format(enum reason_code code, const char *format, ...)
{
    struct reason reason = {.code = code};
    va_list args;
    va_start(args, format);
    vsnprintf(reason.text, sizeof reason.text, format, args);
    va_end(args);
    text_make_printable(reason.text);
    return reason;
}

const char *reason_advice(enum reason_code code)
{
    return reasons[code].advice;
}
