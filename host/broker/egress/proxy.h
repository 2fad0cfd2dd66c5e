/* Decides what becomes of a connection: it is refused, passed through unread, or taken apart into
 * HTTP requests. */
#ifndef CC_BROKER_EGRESS_PROXY_H
#define CC_BROKER_EGRESS_PROXY_H

#include "host/broker/egress/connection.h"

/* Returns when the connection has ended. */
void cc_proxy_serve(cc_connection *connection);

#endif
