/* The sandboxes of a whole cluster, from the database. A view is a copy of one as its row has it:
 * it can be described and asked for its subject, but has no guest, and changing it does nothing. */
#ifndef CC_BROKER_SANDBOX_SURVEY_H
#define CC_BROKER_SANDBOX_SURVEY_H

#include "host/broker/sandbox/registry.h"

/* As cc_registry_find(), but another broker's sandbox gives a view. */
CC_MUST_USE bool cc_registry_view(const cc_broker *broker, const cc_caller *caller, const char *id,
                                  cc_sandbox **out, cc_error *err);

/* A view of any tenant's sandbox, which may be starting. One that has ended is CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_survey_load(const cc_broker *broker, const char *id, cc_sandbox **out,
                                cc_error *err);

typedef struct {
    bool ascending;  /* By when they were made, then by id. */
    int64_t from_ms; /* The first such time to look at. */
    bool (*wants)(const void *context, cc_sandbox *view);
    const void *context;
    size_t limit;
} cc_survey;

/* Views of the first running or paused sandboxes that the caller may use and the survey wants. */
CC_MUST_USE bool cc_survey_list(const cc_broker *broker, const cc_caller *caller,
                                const cc_survey *survey, cc_sandbox_list *list, cc_error *err);

/* Ends a user's sandboxes, without waiting. Other brokers end theirs at their next beat. */
CC_MUST_USE bool cc_survey_end(const cc_broker *broker, const char *tenant, const char *user,
                               const char *cause, cc_error *err);

#endif
