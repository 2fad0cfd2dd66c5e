// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/sev-guest and its configfs-tsm provider, as drivers/virt/coco/sev-guest shows them to user
 * space. SNP_GET_DERIVED_KEY is not simulated.
 */
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/psp-sev.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>
#include <uapi/linux/sev-guest.h>

#include "sim.h"

#define REPORT_SIZE 1184
#define RETRY_DELAY (2 * HZ)
#define RETRY_DURATION (60 * HZ)
#define EXITINFO_NOT_SENT 0xff

/* MSG_REPORT_RESP of the SEV-SNP firmware ABI, section 7.3, padded to a snp_report_resp. */
union response {
    struct {
        u32 status;
        u32 report_size;
        u8 reserved[24];
        u8 report[REPORT_SIZE];
    };
    struct snp_report_resp raw;
};

struct answer {
    union response response;
    u8 certs[SEV_FW_BLOB_MAX_SIZE];
    u32 certs_len; /* What the host holds, which can be more than fits above. */
};

static DEFINE_MUTEX(snp_lock);
static bool key_disabled; /* After any failure the real driver wipes its VMPCK, for good. */

static int call_until_served(const struct snp_report_req *request, u8 **reply) {
    unsigned long deadline = jiffies + RETRY_DURATION;
    for (;;) {
        int len =
            cc_sim_call(CC_SIM_SNP_REPORT, request, offsetofend(typeof(*request), vmpl), reply);
        if (len != -EAGAIN) {
            return len;
        }
        if (time_after(jiffies, deadline)) {
            return -ETIMEDOUT;
        }
        schedule_timeout_killable(RETRY_DELAY);
    }
}

/* Fills a zeroed `answer`. The caller holds snp_lock. */
static int ask(const struct snp_report_req *request, struct answer *answer, u64 *exitinfo2) {
    *exitinfo2 = 0;
    if (request->vmpl > TSM_PRIVLEVEL_MAX || memchr_inv(request->rsvd, 0, sizeof(request->rsvd))) {
        /* The firmware reports this inside its response, so the call itself succeeds. */
        answer->response.status = SEV_RET_INVALID_PARAM;
        return 0;
    }

    u8 *reply __free(kvfree) = NULL;
    int len = call_until_served(request, &reply);
    if (len == -ENOMEM) {
        return len;
    }
    if (len < REPORT_SIZE) {
        key_disabled = true;
        *exitinfo2 = len == -ETIMEDOUT ? SNP_GUEST_VMM_ERR(SNP_GUEST_VMM_ERR_BUSY)
                                       : SEV_RET_HWSEV_RET_PLATFORM;
        return len == -ETIMEDOUT ? len : -EIO;
    }
    answer->response.report_size = REPORT_SIZE;
    memcpy(answer->response.report, reply, REPORT_SIZE);
    answer->certs_len = len - REPORT_SIZE;
    memcpy(answer->certs, reply + REPORT_SIZE, min(answer->certs_len, sizeof(answer->certs)));
    return 0;
}

/* Serves both ioctls: a snp_report_req is the start of a snp_ext_report_req. */
static int get_report(struct snp_guest_request_ioctl *io, bool extended) {
    void __user *user_request = u64_to_user_ptr(io->req_data);
    struct snp_ext_report_req request = {};
    if (!io->req_data || !io->resp_data) {
        return -EINVAL;
    }
    if (copy_from_user(&request, user_request, extended ? sizeof(request) : sizeof(request.data))) {
        return -EFAULT;
    }
    u32 room = request.certs_address ? request.certs_len : 0;
    if (room > SEV_FW_BLOB_MAX_SIZE || !PAGE_ALIGNED(room)) {
        return -EINVAL;
    }

    struct answer *answer __free(kvfree) = kvzalloc(sizeof(*answer), GFP_KERNEL);
    int ret = answer ? ask(&request.data, answer, &io->exitinfo2) : -ENOMEM;
    if (ret) {
        return ret;
    }
    if (extended && answer->certs_len > room) {
        io->exitinfo2 = SNP_GUEST_VMM_ERR(SNP_GUEST_VMM_ERR_INVALID_LEN);
        request.certs_len = PAGE_ALIGN(answer->certs_len);
        return copy_to_user(user_request, &request, sizeof(request)) ? -EFAULT : -EIO;
    }
    if (copy_to_user(u64_to_user_ptr(request.certs_address), answer->certs, room) ||
        copy_to_user(u64_to_user_ptr(io->resp_data), &answer->response, sizeof(answer->response))) {
        return -EFAULT;
    }
    return 0;
}

static long snp_ioctl(struct file *file, unsigned int command, unsigned long arg) {
    struct snp_guest_request_ioctl io;
    if (copy_from_user(&io, (void __user *)arg, sizeof(io))) {
        return -EFAULT;
    }
    if (!io.msg_version) {
        return -EINVAL;
    }

    guard(mutex)(&snp_lock);
    if (key_disabled) {
        return -ENOTTY;
    }
    io.exitinfo2 = EXITINFO_NOT_SENT;
    int ret = -ENOTTY;
    if (command == SNP_GET_REPORT || command == SNP_GET_EXT_REPORT) {
        ret = get_report(&io, command == SNP_GET_EXT_REPORT);
    }
    /* On success the caller's exitinfo2 is left as it was, not cleared. */
    if (io.exitinfo2 && copy_to_user((void __user *)arg, &io, sizeof(io))) {
        return -EFAULT;
    }
    return ret;
}

/* auxblob ends with the last certificate. Entries are a GUID, an offset and a length. */
static size_t certs_extent(const struct answer *answer) {
    const size_t entry_size = sizeof(guid_t) + 2 * sizeof(u32);
    u32 extent = 0;
    for (size_t at = 0; at + entry_size <= sizeof(answer->certs); at += entry_size) {
        if (!memchr_inv(&answer->certs[at], 0, entry_size)) {
            break;
        }
        const u8 *span = &answer->certs[at + sizeof(guid_t)];
        extent = max(extent, get_unaligned_le32(span) + get_unaligned_le32(span + sizeof(u32)));
    }
    return min(extent, sizeof(answer->certs));
}

static int snp_report_new(struct tsm_report *report, void *unused) {
    struct snp_report_req request = {.vmpl = report->desc.privlevel};
    if (report->desc.inblob_len != sizeof(request.user_data)) {
        return -EINVAL;
    }
    memcpy(request.user_data, report->desc.inblob, sizeof(request.user_data));

    guard(mutex)(&snp_lock);
    if (key_disabled) {
        return -ENOTTY;
    }
    u64 exitinfo2;
    struct answer *answer __free(kvfree) = kvzalloc(sizeof(*answer), GFP_KERNEL);
    int ret = answer ? ask(&request, answer, &exitinfo2) : -ENOMEM;
    if (ret) {
        return ret;
    }
    if (answer->certs_len > sizeof(answer->certs)) {
        return -EIO;
    }

    size_t certs_len = certs_extent(answer);
    u8 *outblob __free(kvfree) = kvmemdup(answer->response.report, REPORT_SIZE, GFP_KERNEL);
    u8 *auxblob __free(kvfree) = kvmemdup(answer->certs, certs_len, GFP_KERNEL);
    if (!outblob || !auxblob) {
        return -ENOMEM;
    }
    report->outblob = no_free_ptr(outblob);
    report->outblob_len = REPORT_SIZE;
    report->auxblob = no_free_ptr(auxblob);
    report->auxblob_len = certs_len;
    return 0;
}

static bool snp_attr_visible(int attr) {
    return attr == TSM_REPORT_GENERATION || attr == TSM_REPORT_PROVIDER ||
           attr == TSM_REPORT_PRIVLEVEL || attr == TSM_REPORT_PRIVLEVEL_FLOOR;
}

static bool snp_bin_attr_visible(int attr) {
    return attr == TSM_REPORT_INBLOB || attr == TSM_REPORT_OUTBLOB || attr == TSM_REPORT_AUXBLOB;
}

static const struct file_operations snp_fops = {.unlocked_ioctl = snp_ioctl};

struct cc_sim_tee cc_sim_snp = {
    .device = {.name = "sev-guest", .minor = MISC_DYNAMIC_MINOR, .fops = &snp_fops},
    .tsm = {.name = "sev_guest",
            .report_new = snp_report_new,
            .report_attr_visible = snp_attr_visible,
            .report_bin_attr_visible = snp_bin_attr_visible},
};
