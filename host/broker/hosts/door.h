/* Where launchers dial in: a Unix socket in the broker's home, and the TCP address of its
 * configuration. Each caller gets a thread, within limits for each address. */
#ifndef CC_BROKER_HOSTS_DOOR_H
#define CC_BROKER_HOSTS_DOOR_H

#include "host/broker/broker.h"
#include "host/link/greeting.h"

typedef struct cc_door cc_door;

/* It may answer, and move the link out. To do neither tells the launcher to dial again. */
typedef void cc_door_meet(void *context, cc_greeting *greeting, const cc_link_hello *hello);

/* Callers are kept waiting until cc_door_start(). */
CC_MUST_USE bool cc_door_open(const cc_broker *broker, const cc_path *socket, cc_door **out,
                              cc_error *err);
CC_MUST_USE bool cc_door_start(cc_door *door, cc_door_meet *meet, void *context, cc_error *err);
void cc_door_free(cc_door *door);
CC_DEFINE_DROP(cc_door, cc_door_free)

#endif
