/* Which launch ids were issued, and to which guest each one went. A launch is known by the digest
 * that names it in evidence: HOST_DATA or MRCONFIGID, in lower-case hex. */
#ifndef CC_BROKER_LAUNCHES_H
#define CC_BROKER_LAUNCHES_H

#include "common/channel/identity.h"
#include "host/broker/state/database.h"

/* Also forgets launches older than 30 days; one that is not known cannot be claimed. */
CC_MUST_USE bool cc_launches_issue(cc_database *database, const char *host_data, cc_error *err);

/* Gives the launch to one guest. It is CC_ERR_UNTRUSTED if another has it, or it was not issued. */
CC_MUST_USE bool cc_launches_claim(cc_database *database, const char *host_data,
                                   const cc_public_key *guest, cc_error *err);

/* Fails, as a claim does, if some guest has this launch. */
CC_MUST_USE bool cc_launches_check_unclaimed(cc_database *database, const char *host_data,
                                             cc_error *err);

#endif
