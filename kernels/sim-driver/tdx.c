// SPDX-License-Identifier: GPL-2.0-only
/* /dev/tdx_guest and its configfs-tsm provider, as drivers/virt/coco/tdx-guest shows them. */
#include <linux/fs.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>
#include <uapi/linux/tdx-guest.h>

#include "sim.h"

/* The real driver shares 8 KiB with the host, of which the GetQuote header takes 24 bytes. */
#define QUOTE_MAX (SZ_8K - 24)

static long tdx_ioctl(struct file *file, unsigned int command, unsigned long arg) {
    struct tdx_report_req __user *request = (void __user *)arg;
    if (command != TDX_CMD_GET_REPORT0) {
        return -ENOTTY;
    }
    u8 report_data[TDX_REPORTDATA_LEN];
    if (copy_from_user(report_data, request->reportdata, sizeof(report_data))) {
        return -EFAULT;
    }
    u8 *report __free(kvfree) = NULL;
    if (cc_sim_call(CC_SIM_TDREPORT, report_data, sizeof(report_data), &report) != TDX_REPORT_LEN) {
        return -EIO;
    }
    return copy_to_user(request->tdreport, report, TDX_REPORT_LEN) ? -EFAULT : 0;
}

static int tdx_report_new(struct tsm_report *report, void *unused) {
    if (report->desc.inblob_len != TDX_REPORTDATA_LEN) {
        return -EINVAL;
    }
    u8 *quote __free(kvfree) = NULL;
    int len = cc_sim_call(CC_SIM_TD_QUOTE, report->desc.inblob, TDX_REPORTDATA_LEN, &quote);
    if (len == -EIO) {
        /* The real driver ignores the quote service's status, so a failure is an empty outblob. */
        report->outblob = ZERO_SIZE_PTR;
        report->outblob_len = 0;
        return 0;
    }
    if (len < 0) {
        return len == -EAGAIN ? -EBUSY : len;
    }
    if (len > QUOTE_MAX) {
        return -EFBIG;
    }
    report->outblob = no_free_ptr(quote);
    report->outblob_len = len;
    return 0;
}

static bool tdx_attr_visible(int attr) {
    return attr == TSM_REPORT_GENERATION || attr == TSM_REPORT_PROVIDER;
}

static bool tdx_bin_attr_visible(int attr) {
    return attr == TSM_REPORT_INBLOB || attr == TSM_REPORT_OUTBLOB;
}

static const struct file_operations tdx_fops = {.unlocked_ioctl = tdx_ioctl};

struct cc_sim_tee cc_sim_tdx = {
    .device = {.name = "tdx_guest", .minor = MISC_DYNAMIC_MINOR, .fops = &tdx_fops},
    .tsm = {.name = "tdx_guest",
            .report_new = tdx_report_new,
            .report_attr_visible = tdx_attr_visible,
            .report_bin_attr_visible = tdx_bin_attr_visible},
};
