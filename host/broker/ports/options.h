/* What a sandbox's `network` says about requests to its ports. */
#ifndef CC_BROKER_PORTS_OPTIONS_H
#define CC_BROKER_PORTS_OPTIONS_H

#include "common/json.h"

/* For a new sandbox. `network` may be NULL in each of these. */
CC_MUST_USE bool cc_port_options_check(const json_t *network, cc_error *err);

/* Whether httpsPorts says that the server there speaks TLS. */
bool cc_port_speaks_tls(const json_t *network, unsigned port);

/* Appends maskRequestHost, if there is one, with each ${PORT} replaced. */
CC_MUST_USE bool cc_port_masked_host(const json_t *network, unsigned port, cc_buffer *out,
                                     cc_error *err);

#endif
