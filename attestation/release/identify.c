#include "attestation/release/identify.h"

#include <inttypes.h>
#include <string.h>

#include "attestation/core/verdict.h"
#include "attestation/core/verifier.h"
#include "attestation/release/release.h"
#include "common/text.h"

typedef struct {
    cc_tee tee;
    cc_registers registers;
    const cc_manifest *release; /* NULL until one matches. */
    uint32_t vcpus;
} guest;

void cc_release_set_drop(cc_release_set *set) {
    while (set->count > 0) {
        cc_manifest_free(set->items[--set->count]);
    }
}

bool cc_release_set_load(const char *const *paths, size_t count, cc_release_set *set,
                         cc_error *err) {
    if (count > CC_RELEASE_SET_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "more than %d releases", CC_RELEASE_SET_MAX);
    }
    for (; set->count < count; set->count++) {
        if (!cc_release_read_manifest(paths[set->count], &set->items[set->count], err)) {
            return false;
        }
    }
    return true;
}

static bool read_claim(const cc_verdict *verdict, const char *name, uint8_t out[CC_REGISTER_SIZE]) {
    const char *hex = cc_verdict_claim(verdict, name);
    cc_error ignored;
    return hex != NULL && cc_hex_decode_exact(hex, name, CC_REGISTER_SIZE, out, &ignored);
}

/* False for evidence that no guest of ours makes. */
static bool read_guest(const cc_verdict *verdict, guest *out) {
    bool simulated = cc_verdict_simulated(verdict);
    if (strcmp(cc_verdict_kind(verdict), "snp") == 0) {
        out->tee = simulated ? CC_TEE_SIM : CC_TEE_SNP;
        return read_claim(verdict, "measurement", out->registers.measurement);
    }
    out->tee = simulated ? CC_TEE_SIM_TDX : CC_TEE_TDX;
    return strcmp(cc_verdict_kind(verdict), "tdx") == 0 &&
           read_claim(verdict, "mr_td", out->registers.measurement) &&
           read_claim(verdict, "rtmr1", out->registers.rtmr1) &&
           read_claim(verdict, "rtmr2", out->registers.rtmr2);
}

static bool find_release(const cc_release_set *set, guest *found) {
    for (size_t i = 0; i < set->count; i++) {
        found->vcpus = cc_manifest_match(set->items[i], found->tee, &found->registers);
        if (found->vcpus > 0) {
            found->release = set->items[i];
            return true;
        }
    }
    return false;
}

static const char *difference(const cc_manifest *release, const guest *found) {
    const cc_registers *expected = release->registers[found->tee];
    const cc_registers *got = &found->registers;
    if (!cc_manifest_has_tee(release, found->tee)) {
        return "has no firmware for that TEE";
    }
    if (!cc_tee_is_tdx(found->tee)) {
        return "has another digest for every vCPU count";
    }
    if (memcmp(expected->measurement, got->measurement, CC_REGISTER_SIZE) != 0) {
        return "has other firmware (MRTD)";
    }
    return memcmp(expected->rtmr1, got->rtmr1, CC_REGISTER_SIZE) != 0
               ? "has another kernel (RTMR1)"
               : "has another initramfs or command line (RTMR2)";
}

/* Turns an accept into a reject unless it is of one of the releases. */
static bool require_release(const cc_release_set *set, cc_verdict *verdict, guest *found,
                            cc_error *err) {
    char hex[CC_HEX_SIZE(CC_REGISTER_SIZE)];
    if (!read_guest(verdict, found)) {
        cc_error_set(err, CC_ERR_UNTRUSTED,
                     "%s evidence comes from no release: only snp and tdx do",
                     cc_verdict_kind(verdict));
    } else if (!find_release(set, found)) {
        cc_error_set(err, CC_ERR_UNTRUSTED,
                     "the %s guest with measurement %s is not of a release that you gave: %s%s %s",
                     cc_tee_name(found->tee),
                     cc_hex_encode(CC_BYTES_OF(found->registers.measurement), hex),
                     set->count > 1 ? "the first, " : "", set->items[0]->name,
                     difference(set->items[0], found));
    } else {
        return true;
    }
    verdict->accepted = false;
    cc_verdict_reject(verdict, CC_REASON_POLICY, CC_CHECK_RELEASE, err->message);
    return false;
}

static bool pin(cc_policy *policy, cc_field field, const uint8_t value[CC_REGISTER_SIZE],
                cc_error *err) {
    cc_policy_forget(policy, field);
    return cc_policy_expect(policy, field, value, CC_REGISTER_SIZE, err);
}

/* No release extends RTMR3. */
static bool pin_guest(cc_policy *policy, const guest *found, cc_error *err) {
    static const uint8_t zeros[CC_REGISTER_SIZE] = {0};
    return pin(policy, CC_FIELD_MEASUREMENT, found->registers.measurement, err) &&
           (!cc_tee_is_tdx(found->tee) ||
            (pin(policy, CC_FIELD_RTMR0 + 1, found->registers.rtmr1, err) &&
             pin(policy, CC_FIELD_RTMR0 + 2, found->registers.rtmr2, err) &&
             pin(policy, CC_FIELD_RTMR0 + 3, zeros, err)));
}

static void record_release(cc_verdict *verdict, const cc_policy *policy, const guest *found) {
    cc_appraisal findings = {.verdict = verdict};
    const char *name = found->release->name;
    const char *tee = cc_tee_name(found->tee);
    cc_appraisal_claim(&findings, json_pack("{s:s, s:s}", "release", name, "release_tee", tee));
    if (!cc_tee_is_tdx(found->tee)) {
        cc_appraisal_claim(&findings, json_pack("{s:i}", "vcpus", (int)found->vcpus));
        cc_appraisal_pass(&findings, CC_CHECK_RELEASE, "%s, on %s with %" PRIu32 " vCPU%s", name,
                          tee, found->vcpus, found->vcpus == 1 ? "" : "s");
        return;
    }
    cc_appraisal_pass(&findings, CC_CHECK_RELEASE, "%s, on %s", name, tee);
    if (!cc_policy_expects(policy, CC_FIELD_RTMR0)) {
        cc_appraisal_warn(&findings, "a manifest has no RTMR0, so the VM's shape and ACPI tables "
                                     "were not checked. Put the enrolled value in a policy file");
    }
}

/* The release is chosen by claims that a first verification vouches for. A second one, with its
 * registers in the policy, gives a verdict that shows them as checked. */
bool cc_release_set_verify(const cc_release_set *set, const cc_verifier *verifier,
                           const cc_request *request, const cc_policy *policy, time_t at,
                           cc_verdict **verdict, cc_error *err) {
    guest found = {0};
    bool genuine = cc_verify(verifier, request, policy, at, verdict, err);
    if (!genuine || set->count == 0) {
        return genuine;
    }
    if (!require_release(set, *verdict, &found, err)) {
        return false;
    }
    cc_verdict_free(CC_MOVE(*verdict));
    CC_AUTO(cc_policy) *pinned = NULL;
    if (!cc_policy_copy(policy, &pinned, err) || !pin_guest(pinned, &found, err) ||
        !cc_verify(verifier, request, pinned, at, verdict, err)) {
        return false;
    }
    record_release(*verdict, policy, &found);
    if ((*verdict)->incomplete) {
        cc_verdict_free(CC_MOVE(*verdict));
        return CC_FAIL_MEMORY(err);
    }
    return true;
}
