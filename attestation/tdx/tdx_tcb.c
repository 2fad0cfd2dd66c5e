#include "attestation/tdx/tdx_tcb.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"

#define UPDATE "have the host's BIOS, microcode, TDX module and quoting enclave updated"
#define CONFIGURE "have the host configured as Intel's advisories say"
#define HARDEN "check that the software has the mitigations of Intel's advisories"
#define RELAUNCH "the TD was launched before the host's TDX module was updated: launch it again"

static const struct {
    const char *name;
    const char *remedy;
} statuses[] = {
    [CC_TDX_NO_STATUS] = {NULL, UPDATE},
    [CC_TDX_UP_TO_DATE] = {"UpToDate", "nothing needs doing"},
    [CC_TDX_SW_HARDENING_NEEDED] = {"SWHardeningNeeded", HARDEN},
    [CC_TDX_CONFIGURATION_NEEDED] = {"ConfigurationNeeded", CONFIGURE},
    [CC_TDX_CONFIGURATION_AND_SW_HARDENING_NEEDED] = {"ConfigurationAndSWHardeningNeeded",
                                                      CONFIGURE ", and " HARDEN},
    [CC_TDX_OUT_OF_DATE] = {"OutOfDate", UPDATE},
    [CC_TDX_OUT_OF_DATE_CONFIGURATION_NEEDED] = {"OutOfDateConfigurationNeeded",
                                                 UPDATE ", and " CONFIGURE},
    [CC_TDX_REVOKED] = {"Revoked", UPDATE},
    [CC_TDX_RELAUNCH_ADVISED] = {"TDRelaunchAdvised", RELAUNCH},
    [CC_TDX_RELAUNCH_ADVISED_CONFIGURATION_NEEDED] = {"TDRelaunchAdvisedConfigurationNeeded",
                                                      RELAUNCH ", and " CONFIGURE},
};

const char *cc_tdx_status_name(cc_tdx_status status) {
    return statuses[status].name;
}

const char *cc_tdx_status_remedy(cc_tdx_status status) {
    return statuses[status].remedy;
}

static cc_tdx_status status_from_name(const char *name) {
    for (cc_tdx_status status = CC_TDX_UP_TO_DATE; status < CC_COUNT(statuses); status++) {
        if (strcmp(name, statuses[status].name) == 0) {
            return status;
        }
    }
    return CC_TDX_NO_STATUS;
}

const char *cc_tdx_part_name(cc_tdx_part part) {
    static const char *const names[] = {"platform", "TDX module", "quoting enclave"};
    return names[part];
}

static bool masked_equal(const uint8_t *found, const uint8_t *mask, cc_bytes expected) {
    for (size_t i = 0; i < expected.len; i++) {
        if ((found[i] & mask[i]) != expected.data[i]) {
            return false;
        }
    }
    return true;
}

static bool fail_differs(const char *field, cc_bytes expected, cc_bytes found, cc_error *err) {
    char expected_hex[CC_HEX_SIZE(CC_TDX_DIGEST_SIZE)];
    char found_hex[CC_HEX_SIZE(CC_TDX_DIGEST_SIZE)];
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "expected Intel's %s %s, found %s; the host must run Intel's production build",
                   field, cc_hex_encode(expected, expected_hex), cc_hex_encode(found, found_hex));
}

bool cc_tdx_check_qe(const cc_tdx_qe_identity *identity, const cc_tdx_qe_report *qe,
                     cc_error *err) {
    const cc_tdx_qe_report *expected = &identity->expected;
    if (!cc_bytes_equal(CC_BYTES_OF(qe->mr_signer), CC_BYTES_OF(expected->mr_signer))) {
        return fail_differs("quoting enclave, with MRSIGNER", CC_BYTES_OF(expected->mr_signer),
                            CC_BYTES_OF(qe->mr_signer), err);
    }
    if (qe->product_id != expected->product_id) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "expected Intel's quoting enclave for TDX, with ISVPRODID %u, found %u",
                       expected->product_id, qe->product_id);
    }
    if (!masked_equal(qe->attributes, identity->attributes_mask,
                      CC_BYTES_OF(expected->attributes))) {
        return fail_differs("quoting enclave, with ATTRIBUTES", CC_BYTES_OF(expected->attributes),
                            CC_BYTES_OF(qe->attributes), err);
    }
    if (!masked_equal(qe->misc_select, identity->misc_select_mask,
                      CC_BYTES_OF(expected->misc_select))) {
        return fail_differs("quoting enclave, with MISCSELECT", CC_BYTES_OF(expected->misc_select),
                            CC_BYTES_OF(qe->misc_select), err);
    }
    return true;
}

static bool find_module(const cc_tdx_tcb_info *info, uint8_t major, const cc_tdx_module **out,
                        cc_error *err) {
    if (major == 0) {
        *out = &info->base_module;
        return true;
    }
    char id[sizeof "TDX_00"];
    (void)snprintf(id, sizeof id, "TDX_%02X", major);
    for (size_t i = 0; i < info->module_count; i++) {
        if (strcasecmp(info->modules[i].id, id) == 0) {
            *out = &info->modules[i];
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the TCB info does not list the TDX module %s; try newer collateral", id);
}

static bool check_module(const cc_tdx_tcb_info *info, const cc_tdx_body *body, cc_error *err) {
    const cc_tdx_module *module = NULL;
    if (!find_module(info, body->tee_tcb_svn[CC_TDX_MODULE_MAJOR], &module, err)) {
        return false;
    }
    if (!cc_bytes_equal(CC_BYTES_OF(body->mr_signer_seam), CC_BYTES_OF(module->mr_signer))) {
        return fail_differs("TDX module, with MRSIGNERSEAM", CC_BYTES_OF(module->mr_signer),
                            CC_BYTES_OF(body->mr_signer_seam), err);
    }
    if (body->seam_attributes != 0 || !cc_bytes_all_zero(CC_BYTES_OF(module->attributes))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "expected a production TDX module, with SEAMATTRIBUTES 0 in the quote and "
                       "in the TCB info; the quote has 0x%" PRIx64,
                       body->seam_attributes);
    }
    return true;
}

/* The first SVN that is below a level's. */
typedef struct {
    const char *name;
    int index; /* -1 if the name says all. */
    unsigned found, needed;
} shortfall;

static bool meets(const cc_tdx_svns *found, const cc_tdx_svns *level, shortfall *out) {
    for (int i = 0; i < CC_TDX_SVN_COUNT; i++) {
        if (found->sgx[i] < level->sgx[i]) {
            *out = (shortfall){"SGX TCB component", i + 1, found->sgx[i], level->sgx[i]};
            return false;
        }
    }
    /* From major version 1 on, the first two bytes are rated by the module's own levels. */
    for (int i = found->tdx[CC_TDX_MODULE_MAJOR] > 0 ? 2 : 0; i < CC_TDX_SVN_COUNT; i++) {
        if (found->tdx[i] < level->tdx[i]) {
            *out = (shortfall){"TEE_TCB_SVN byte", i, found->tdx[i], level->tdx[i]};
            return false;
        }
    }
    if (found->pce < level->pce) {
        *out = (shortfall){"PCESVN", -1, found->pce, level->pce};
        return false;
    }
    *out = (shortfall){"SVN", -1, found->isv, level->isv};
    return found->isv >= level->isv;
}

static bool is_status_of(cc_tdx_part part, cc_tdx_status status) {
    if (part == CC_TDX_PART_PLATFORM) {
        return status != CC_TDX_NO_STATUS && status <= CC_TDX_REVOKED;
    }
    return status == CC_TDX_UP_TO_DATE || status == CC_TDX_OUT_OF_DATE || status == CC_TDX_REVOKED;
}

/* Enters in the rating the highest level that a part meets. */
static bool match(cc_tdx_rating *rating, cc_tdx_part part, const cc_tdx_levels *levels,
                  const cc_tdx_svns *found, cc_error *err) {
    shortfall gap = {"", -1, 0, 0};
    for (size_t i = 0; i < levels->count; i++) {
        const cc_tdx_level *level = &levels->at[i];
        if (meets(found, &level->svns, &gap)) {
            rating->levels[part] = level;
            return is_status_of(part, status_from_name(level->status)) ||
                   CC_FAIL(err, CC_ERR_UNTRUSTED, "the %s has the unknown TCB status \"%s\"",
                           cc_tdx_part_name(part), level->status);
        }
    }
    char index[16] = "";
    if (gap.index >= 0) {
        (void)snprintf(index, sizeof index, " %d", gap.index);
    }
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the %s meets none of Intel's TCB levels: its %s%s is %u, and the lowest level "
                   "needs %u; " UPDATE,
                   cc_tdx_part_name(part), gap.name, index, gap.found, gap.needed);
}

static bool needs_configuration(cc_tdx_status status) {
    return status == CC_TDX_CONFIGURATION_NEEDED ||
           status == CC_TDX_CONFIGURATION_AND_SW_HARDENING_NEEDED ||
           status == CC_TDX_OUT_OF_DATE_CONFIGURATION_NEEDED;
}

static bool is_out_of_date(cc_tdx_status status) {
    return status == CC_TDX_OUT_OF_DATE || status == CC_TDX_OUT_OF_DATE_CONFIGURATION_NEEDED;
}

static cc_tdx_status converge(const cc_tdx_rating *rating) {
    cc_tdx_status platform = status_from_name(rating->levels[CC_TDX_PART_PLATFORM]->status);
    bool out_of_date = false;
    for (size_t part = 0; part < CC_TDX_PART_COUNT; part++) {
        if (rating->levels[part] != NULL) {
            cc_tdx_status status = status_from_name(rating->levels[part]->status);
            if (status == CC_TDX_REVOKED) {
                return status;
            }
            out_of_date |= is_out_of_date(status);
        }
    }
    if (!out_of_date) {
        return platform;
    }
    return needs_configuration(platform) ? CC_TDX_OUT_OF_DATE_CONFIGURATION_NEEDED
                                         : CC_TDX_OUT_OF_DATE;
}

static bool rate_at(const uint8_t tee_tcb_svn[CC_TDX_SVN_COUNT], const cc_tdx_pck *pck,
                    const cc_tdx_document *tcb_info, cc_tdx_rating *rating, cc_error *err) {
    cc_tdx_svns platform = {.pce = pck->pce_svn};
    memcpy(platform.sgx, pck->sgx_svns, sizeof platform.sgx);
    memcpy(platform.tdx, tee_tcb_svn, sizeof platform.tdx);
    if (!match(rating, CC_TDX_PART_PLATFORM, &tcb_info->levels, &platform, err)) {
        return false;
    }
    uint8_t major = tee_tcb_svn[CC_TDX_MODULE_MAJOR];
    const cc_tdx_module *module = NULL;
    if (major > 0 && (!find_module(&tcb_info->tcb_info, major, &module, err) ||
                      !match(rating, CC_TDX_PART_MODULE, &module->levels,
                             &(cc_tdx_svns){.isv = tee_tcb_svn[CC_TDX_MODULE_SVN]}, err))) {
        return false;
    }
    rating->status = converge(rating);
    return true;
}

static cc_tdx_status advise_relaunch(cc_tdx_status launch, cc_tdx_status current) {
    /* Intel's library gives the status at launch even here. */
    if (current == CC_TDX_REVOKED) {
        return current;
    }
    if (!is_out_of_date(launch) || is_out_of_date(current)) {
        return launch;
    }
    return needs_configuration(launch) || needs_configuration(current)
               ? CC_TDX_RELAUNCH_ADVISED_CONFIGURATION_NEEDED
               : CC_TDX_RELAUNCH_ADVISED;
}

bool cc_tdx_rate(const cc_tdx_quote *quote, const cc_tdx_pck *pck, const cc_tdx_document *tcb_info,
                 const cc_tdx_document *qe_identity, cc_tdx_rating *out, cc_error *err) {
    const cc_tdx_body *body = &quote->body;
    cc_tdx_rating launch = {0};
    if (!check_module(&tcb_info->tcb_info, body, err) ||
        !match(&launch, CC_TDX_PART_QE, &qe_identity->levels, &(cc_tdx_svns){.isv = quote->qe.svn},
               err)) {
        return false;
    }
    cc_tdx_rating current = launch;
    if (!rate_at(body->tee_tcb_svn, pck, tcb_info, &launch, err)) {
        return false;
    }
    if (body->type >= CC_TDX_BODY_1_5) {
        if (!rate_at(body->tee_tcb_svn2, pck, tcb_info, &current, err)) {
            return CC_FAIL_CONTEXT(err, "by TEE_TCB_SVN_2");
        }
        launch.status = advise_relaunch(launch.status, current.status);
    }
    *out = launch;
    return true;
}

time_t cc_tdx_rating_date(const cc_tdx_rating *rating) {
    time_t date = rating->levels[CC_TDX_PART_PLATFORM]->date;
    for (size_t part = 0; part < CC_TDX_PART_COUNT; part++) {
        if (rating->levels[part] != NULL && rating->levels[part]->date < date) {
            date = rating->levels[part]->date;
        }
    }
    return date;
}

static bool insert_sorted(json_t *list, const char *id) {
    size_t at = json_array_size(list);
    int order = -1;
    while (at > 0 && (order = strcmp(json_string_value(json_array_get(list, at - 1)), id)) > 0) {
        at--;
    }
    return order == 0 || json_array_insert_new(list, at, json_string(id)) == 0;
}

json_t *cc_tdx_rating_advisories(const cc_tdx_rating *rating) {
    CC_AUTO(json_t) *list = json_array();
    for (size_t part = 0; part < CC_TDX_PART_COUNT; part++) {
        const json_t *ids = rating->levels[part] == NULL ? NULL : rating->levels[part]->advisories;
        for (size_t i = 0; i < json_array_size(ids); i++) {
            if (!insert_sorted(list, json_string_value(json_array_get(ids, i)))) {
                return NULL;
            }
        }
    }
    return CC_MOVE(list);
}
