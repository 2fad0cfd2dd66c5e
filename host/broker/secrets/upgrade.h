/* Secrets that were stored in the first format, which had no owners, versions or ids. */
#ifndef CC_BROKER_SECRETS_UPGRADE_H
#define CC_BROKER_SECRETS_UPGRADE_H

#include "host/broker/state/state.h"

/* Gives them to the broker's own user. One that does not open is logged, and left where it is. */
CC_MUST_USE bool cc_secrets_upgrade(const cc_state *state, cc_error *err);

#endif
