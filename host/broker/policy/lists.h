/* Reading the lists that policies are made of. Private to this folder. Pure functions. */
#ifndef CC_BROKER_POLICY_LISTS_H
#define CC_BROKER_POLICY_LISTS_H

#include "common/json.h"

#define CC_POLICY_LIST_MAX 256

/* Checks one item as it was written, and sets *out to a new value in the stored form. */
typedef bool cc_item_reader(json_t *written, json_t **out, cc_error *err);

CC_MUST_USE bool cc_list_read(json_t *written, const char *what, cc_item_reader *read, json_t **out,
                              cc_error *err);

/* Reads the list `key` of `from`, if it is there, into `to`. */
CC_MUST_USE bool cc_list_copy(const json_t *from, const char *key, cc_item_reader *read, json_t *to,
                              cc_error *err);

/* Refuses an object that has an empty list, which would match nothing. */
CC_MUST_USE bool cc_lists_check_filled(json_t *object, cc_error *err);

/* *out borrows from `written`. */
CC_MUST_USE bool cc_item_text(const json_t *written, const char **out, cc_error *err);

bool cc_list_holds(const json_t *list, const json_t *item);

#endif
