/* Searching the audit log. Each search walks one index, newest first. */
#ifndef CC_BROKER_AUDIT_SEARCH_H
#define CC_BROKER_AUDIT_SEARCH_H

#include "host/broker/state/database.h"

#define CC_AUDIT_PAGE_MAX 1000
#define CC_AUDIT_SCAN_MAX 20000

/* A place in the order of time. */
typedef struct {
    int64_t time_ms;
    int64_t event_id;
} cc_audit_cursor;

/* All that is not NULL must match. */
typedef struct {
    const char *tenant; /* Needed. */
    const char *user;
    const char *thread;
    const char *sandbox;
    const char *tool;
    const char *host;
    const char *secret;
    bool denied; /* Only denials. */
    int64_t since_ms;
    size_t limit; /* 1 to CC_AUDIT_PAGE_MAX. */
} cc_audit_filter;

/* *events gets an array of those before *cursor, each with its outcome if that is known. *cursor
 * moves to where the next page starts, or becomes {0}. So that each call is quick, a page looks
 * at no more than CC_AUDIT_SCAN_MAX entries of the index, and may be short though more follow. */
CC_MUST_USE bool cc_audit_search(cc_database *database, const cc_audit_filter *filter,
                                 cc_audit_cursor *cursor, json_t **events, cc_error *err);

/* The statement for the index's entries, so that a test can ask for its plan. */
CC_MUST_USE bool cc_audit_search_sql(const cc_audit_filter *filter, cc_buffer *sql,
                                     const char **key, cc_error *err);

#endif
