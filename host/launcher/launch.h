/* The life of one VM, from the broker's request to its destruction. */
#ifndef CC_HOST_LAUNCHER_LAUNCH_H
#define CC_HOST_LAUNCHER_LAUNCH_H

#include "host/link/vm.h"

typedef enum {
    CC_LAUNCH_ENDED,   /* The link closed, the guest powered off, or a signal came. */
    CC_LAUNCH_REFUSED, /* `err` says why, and the broker has been told. */
    CC_LAUNCH_FAILED,  /* `err` says why, and nobody has been told. */
} cc_launch_result;

/* Takes over the process's handling of SIGHUP, SIGINT, SIGTERM and SIGPIPE. With a `dump_path`,
 * writes the guest's memory there just before the VM is destroyed. */
cc_launch_result cc_launch_serve(int link_in, int link_out, const char *dump_path, cc_error *err);

/* The same on a link that it dials itself, with the ticket in a file. */
cc_launch_result cc_launch_dial(const char *ticket_path, cc_error *err);

/* Appends what the back end would be given for the VM that `description` holds as JSON: QEMU's
 * arguments, one a line, or libvirt's domain XML. */
CC_MUST_USE bool cc_launch_print(cc_bytes description, cc_buffer *out, cc_error *err);

#endif
