/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Stands in for the sev-guest and tdx-guest drivers in a VM without a TEE. The reports come from
 * the launcher's simulated security processor; docs/guest-kernel.md has the wire format.
 */
#ifndef CC_SIM_H
#define CC_SIM_H

#include <linux/cleanup.h>
#include <linux/miscdevice.h>
#include <linux/slab.h>
#include <linux/tsm.h>
#include <linux/types.h>

enum cc_sim_op {
    CC_SIM_INFO,
    CC_SIM_SNP_REPORT,
    CC_SIM_TDREPORT,
    CC_SIM_TD_QUOTE
};

/* The two interfaces of one kind of TEE. */
struct cc_sim_tee {
    struct miscdevice device;
    struct tsm_ops tsm;
};

extern struct cc_sim_tee cc_sim_snp, cc_sim_tdx;
extern bool cc_sim_trust_host; /* See sim.patch. */

/* Sets the UART up. Returns false if there is none. */
bool cc_sim_link_open(void);

/*
 * Makes one request, and may sleep. Returns the length of the reply, which the caller frees with
 * kvfree(); or -EAGAIN if the processor is busy, -EIO if it failed or is out of reach, or -ENOMEM.
 */
int cc_sim_call(enum cc_sim_op op, const void *request, u32 request_len, u8 **reply);

#endif
