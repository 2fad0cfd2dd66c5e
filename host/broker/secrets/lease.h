/* The value that a sandbox uses. One from a source is fetched or minted for that sandbox at its
 * first use, kept in its grant, and replaced when it is due. */
#ifndef CC_BROKER_SECRETS_LEASE_H
#define CC_BROKER_SECRETS_LEASE_H

#include "host/broker/broker.h"
#include "host/broker/secrets/held.h"

typedef struct cc_renewals cc_renewals;

/* Lets one thread at a time renew each lease, so that parallel requests mint once. */
CC_MUST_USE bool cc_renewals_new(cc_renewals **out, cc_error *err);
void cc_renewals_free(cc_renewals *renewals);

/* After cc_held_permit(). May wait for the source. The value is borrowed from `held`, whose grant
 * has it in `leases`: an array of {value, revision, renewAt, expiresAt, source}, newest first. */
CC_MUST_USE bool cc_lease_value(const cc_broker *broker, const cc_subject *subject, cc_held *held,
                                const char **value, cc_error *err);

/* Forgets the leases, and has the issuer revoke those that it can. */
CC_MUST_USE bool cc_lease_give_back(const cc_broker *broker, const char *holder,
                                    const cc_held *held, cc_error *err);

#endif
