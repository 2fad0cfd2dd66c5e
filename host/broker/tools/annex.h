/* The sandbox that a stdio server runs in. */
#ifndef CC_BROKER_TOOLS_ANNEX_H
#define CC_BROKER_TOOLS_ANNEX_H

#include "host/broker/tools/transport.h"

/* Makes one for the errand's user and thread, so their policies, quotas and stops hold for it. Its
 * network and secrets are the registration's, and it may call no tool. It is attached: it is never
 * saved, and ends with this broker if the caller has not ended it before. */
CC_MUST_USE bool cc_annex_create(const cc_tool_server *server, const cc_errand *errand,
                                 cc_sandbox **out, cc_error *err);

#endif
