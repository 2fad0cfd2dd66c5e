/* Joins two stream sockets. */
#ifndef CC_GUEST_RELAY_H
#define CC_GUEST_RELAY_H

/* Copies both ways, passing on half-closes, until neither way has more to carry. Both descriptors
 * are borrowed. */
void cc_relay(int first, int second);

#endif
