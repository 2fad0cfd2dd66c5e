/* Turns what a supervisor says into E2B's messages. Each member is checked and written anew, so
 * nothing else that a guest sends can reach a client. No I/O. */
#ifndef CC_BROKER_ENVD_MESSAGES_H
#define CC_BROKER_ENVD_MESSAGES_H

#include "common/json.h"

/* An EntryInfo, a FilesystemEvent, a ProcessInfo and an EndEvent. */
CC_MUST_USE bool cc_message_entry(json_t *item, json_t **out, cc_error *err);
CC_MUST_USE bool cc_message_change(json_t *item, json_t **out, cc_error *err);
CC_MUST_USE bool cc_message_process(json_t *item, json_t **out, cc_error *err);
CC_MUST_USE bool cc_message_exit(json_t *item, json_t **out, cc_error *err);

/* The other way: the checked "process" of a client's `message`, which it borrows from. */
CC_MUST_USE bool cc_message_selector(json_t *message, json_t **out, cc_error *err);

/* The last name of a path. */
const char *cc_message_name(const char *path);

#endif
