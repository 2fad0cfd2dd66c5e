/* From a running launcher to an attested guest whose workload is up. */
#ifndef CC_BROKER_LAUNCH_H
#define CC_BROKER_LAUNCH_H

#include "host/broker/broker.h"
#include "host/broker/launch/spec.h"

/* `link` is the socket to the launcher. On success *tls is the attested channel on it, ready for
 * streams, and *attestation is the record that the API gives (docs/api.md). */
CC_MUST_USE bool cc_launch_guest(const cc_broker *broker, const cc_spec *spec, int link, SSL **tls,
                                 json_t **attestation, cc_error *err);

#endif
