/* What this folder's routes share. */
#ifndef CC_BROKER_POLICY_ROUTES_H
#define CC_BROKER_POLICY_ROUTES_H

#include "host/broker/api/route.h"

/* *out is the caller's tenant, unless an operator has `named` another. `named` may be NULL. */
CC_MUST_USE bool cc_policy_choose_tenant(const cc_exchange *exchange, const char *named,
                                         const char **out, cc_error *err);

#endif
