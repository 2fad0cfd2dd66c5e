// SPDX-License-Identifier: GPL-2.0-only
/* Asks which TEE is simulated, and registers the interfaces that its driver would. */
#include <linux/bits.h>
#include <linux/module.h>
#include <linux/unaligned.h>

#include "sim.h"

enum {
    TEE_SNP = 1,
    TEE_TDX = 2
};
enum {
    OFFER_DEVICE = BIT(0),
    OFFER_TSM = BIT(1)
};

bool cc_sim_trust_host __ro_after_init;

static int __init set_trust_host(char *value) {
    return kstrtobool(value, &cc_sim_trust_host);
}
early_param("cc_sim.trust_host", set_trust_host); /* The MADT is read before other parameters. */

static int __init cc_sim_init(void) {
    u8 *info __free(kvfree) = NULL;
    if (!cc_sim_link_open() || cc_sim_call(CC_SIM_INFO, NULL, 0, &info) != 2 * sizeof(u32)) {
        return -ENODEV;
    }
    u32 kind = get_unaligned_le32(info);
    u32 interfaces = get_unaligned_le32(info + sizeof(u32));
    if (kind != TEE_SNP && kind != TEE_TDX) {
        return -ENODEV;
    }

    struct cc_sim_tee *tee = kind == TEE_SNP ? &cc_sim_snp : &cc_sim_tdx;
    pr_info("cc_sim: %s is SIMULATED; the host can read this VM\n", tee->tsm.name);
    int ret = interfaces & OFFER_TSM ? tsm_register(&tee->tsm, NULL) : 0;
    if (ret == 0 && interfaces & OFFER_DEVICE) {
        ret = misc_register(&tee->device);
    }
    return ret;
}
device_initcall(cc_sim_init);

MODULE_DESCRIPTION("Simulated SEV-SNP and TDX report interfaces");
MODULE_LICENSE("GPL");
