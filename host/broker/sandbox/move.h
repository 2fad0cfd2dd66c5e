/* Which host a sandbox is on, and moving it to another through a sealed snapshot. */
#ifndef CC_BROKER_SANDBOX_MOVE_H
#define CC_BROKER_SANDBOX_MOVE_H

#include "host/broker/hosts/ledger.h"
#include "host/broker/sandbox/guest.h"
#include "host/broker/sandbox/sandbox.h"

/* Within a change: it has been given `guest`, which is ready. */
CC_MUST_USE bool cc_sandbox_note_host(cc_sandbox *sandbox, cc_guest *guest, cc_error *err);

/* Moves it if it runs on the host with that id. `account` gets the new host's name, or the cause of
 * the failure. */
cc_move cc_sandbox_move(cc_sandbox *sandbox, const char *host, cc_error *account);

#endif
