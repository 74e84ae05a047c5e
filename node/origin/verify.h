/* --verify: a sample of peers' results is not applied, but compared with a local run. */
#pragma once

#include "node/origin/state.h"

bool verify_is_foreign(const struct origin *origin, const struct candidate_result *candidate);
/* Notes who made the result, and from what. False if no second run would start as the first did. */
bool verify_sample_take(struct verify_sample *sample, const struct request *request,
                        const struct candidate_result *candidate);
/* Copies the observations of all but these paths. */
void verify_copy_inputs(const struct request *request, const struct observations *observed,
                        const struct strings *outputs, struct observations *inputs);
/* If a file was edited since the peer read it, a run here is of another task. */
bool verify_sample_inputs_hold(const struct verify_sample *sample, const struct origin *origin);

bool verify_may_be_due(const struct request *request);
/* Draws whether this result is to be compared with a local run before it is used. */
bool verify_is_due(const struct request *request, const struct candidate_result *candidate);
/* Takes the wrapper's finding, and ends the request. */
void verify_on_comparison(struct request *request, const wire_value *message);
void verify_sample_free(struct verify_sample *sample);
