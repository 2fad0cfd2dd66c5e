/* What all brokers know of the hosts: which sandbox is where, and how each drain stands. A host is
 * named by its id. Any thread may call these. */
#ifndef CC_BROKER_HOSTS_LEDGER_H
#define CC_BROKER_HOSTS_LEDGER_H

#include "host/broker/state/database.h"

CC_MUST_USE bool cc_ledger_place(cc_database *database, const char *sandbox, const char *host,
                                 cc_error *err);
CC_MUST_USE bool cc_ledger_forget(cc_database *database, const char *sandbox, cc_error *err);

/* Rows of "host" and "running", the number of its sandboxes. */
CC_MUST_USE bool cc_ledger_count(cc_database *database, json_t **rows, cc_error *err);

/* Either way the last drain's results are forgotten, so what failed is tried again. */
CC_MUST_USE bool cc_ledger_set_draining(cc_database *database, const char *host, bool draining,
                                        cc_error *err);

/* Rows of "host". */
CC_MUST_USE bool cc_ledger_draining(cc_database *database, json_t **rows, cc_error *err);

/* Rows of "sandbox": those that run on the host, and that its drain has not given up on. */
CC_MUST_USE bool cc_ledger_to_move(cc_database *database, const char *host, json_t **rows,
                                   cc_error *err);

typedef enum {
    CC_MOVE_BEGUN,
    CC_MOVE_DONE,
    CC_MOVE_FAILED,   /* It is where it was. */
    CC_MOVE_PAUSED,   /* It was saved, and could not be restored. */
    CC_MOVE_NEEDLESS, /* It had left the host by itself. */
} cc_move;

CC_MUST_USE bool cc_ledger_note_move(cc_database *database, const char *host, const char *sandbox,
                                     cc_move move, const char *detail, cc_error *err);

/* Every few seconds while a move lasts. Without it, the move is taken to have been cut short. */
CC_MUST_USE bool cc_ledger_prolong_move(cc_database *database, const char *host,
                                        const char *sandbox, cc_error *err);

/* An array of {"sandboxID", "state", "detail"}. CC_ERR_NOT_FOUND unless the host is draining. */
CC_MUST_USE bool cc_ledger_report(cc_database *database, const char *host, json_t **out,
                                  cc_error *err);

#endif
