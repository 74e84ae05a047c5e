/* Asking the user which PCs may have their source. */
#pragma once

#include "node/control/status.h"
#include "node/trust/known_hosts.h"

/* Free `all.items`. */
struct pc_list {
    VEC(struct member) all;
};

/* The live peers that the user has not been asked about. */
struct pc_list trust_prompt_find_new(const struct status_report *report);
/* Says how many those are, and what to type; empty if there are none. */
void trust_prompt_describe_new(const struct status_report *report, char out[LIMIT_REASON]);
void trust_prompt_print(int fd, const struct pc_list *pcs);
/* The controlling terminal; -1 if there is none, or this process is in the background. */
int trust_prompt_open_terminal(void);
/* 1 for yes, 0 for no, and -1 for an empty line or none, which may not be meant as an answer. */
int trust_prompt_ask(int terminal_fd, const struct pc_list *pcs);
/* Stores the answer, and has the node act on it. */
int trust_prompt_save(const struct pc_list *pcs, bool is_accepted, struct err *err);

/* For a command that is about to send tasks: asks about any new PCs, if somebody is there. */
void trust_prompt_if_needed(void);
