/* What ties a guest to its launcher: starting one, taking its call, and parting from it. For the
 * guest's and the fleet's own files. */
#ifndef CC_BROKER_SANDBOX_TETHER_H
#define CC_BROKER_SANDBOX_TETHER_H

#include "host/broker/sandbox/guest.h"
#include "host/link/greeting.h"

/* Before the guest's thread starts. With `lease_s` 0 the VM ends with its link. */
CC_MUST_USE bool cc_tether_start(cc_guest *guest, uint32_t lease_s, cc_error *err);
void cc_tether_expect(cc_guest *guest);

/* For its thread: waits until it has a link. */
CC_MUST_USE bool cc_tether_await(cc_guest *guest, cc_error *err);

/* With the fleet's lock and the guest's held: a launcher has dialled with its credential. */
void cc_tether_answer(cc_guest *guest, cc_greeting *greeting);

/* With its lock held: whether its launcher may have gone to another broker. */
bool cc_tether_is_loose(const cc_guest *guest);

/* For its thread: closes the link and, unless the VM is spared, has that destroyed. It adds to
 * `cause` what the host has to say. */
void cc_tether_part(cc_guest *guest, cc_error *cause);

#endif
