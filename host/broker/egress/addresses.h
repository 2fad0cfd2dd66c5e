/* The made-up addresses that a sandbox gets for names. They lie in 198.18.0.0/15, which is
 * never routed (RFC 2544), and are kept in the database. Any thread may use these. */
#ifndef CC_BROKER_EGRESS_ADDRESSES_H
#define CC_BROKER_EGRESS_ADDRESSES_H

#include "host/broker/policy/names.h"
#include "host/broker/state/database.h"

#define CC_ADDRESSES_MAX 4096 /* For a sandbox. Then the oldest makes way. */

/* `name` is normalised. Addresses are IPv4, in host order. */
CC_MUST_USE bool cc_addresses_assign(cc_database *database, const char *sandbox, const char *name,
                                     uint32_t *address, cc_error *err);

/* The name that an address stands for; or the address as text, if it is not one of ours. One of
 * ours that stands for nothing is CC_ERR_NOT_FOUND, and `host` is then its text too. */
CC_MUST_USE bool cc_addresses_host(cc_database *database, const char *sandbox, uint32_t address,
                                   char host[CC_HOST_SIZE], cc_error *err);

CC_MUST_USE bool cc_addresses_inherit(cc_database *database, const char *source, const char *child,
                                      cc_error *err);
CC_MUST_USE bool cc_addresses_forget(cc_database *database, const char *sandbox, cc_error *err);

#endif
