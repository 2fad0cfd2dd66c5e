#include "host/broker/secrets/demands.h"

#include "attestation/snp/product.h"
#include "common/text.h"
#include "host/broker/secrets/values.h"
#include "host/link/vm.h"

#define LIST_MAX 64
#define TEE_TCB_SVN_SIZE 16

static bool is_product(const char *name) {
    for (cc_snp_product product = 0; product < CC_SNP_PRODUCT_COUNT; product++) {
        if (strcmp(name, cc_snp_product_name(product)) == 0) {
            return true;
        }
    }
    return false;
}

static bool are_levels(json_t *levels) {
    size_t found = 0;
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        const json_t *level = json_object_get(levels, cc_snp_component_name(part));
        found += json_is_integer(level) && (uint64_t)json_integer_value(level) <= UINT8_MAX;
    }
    return found > 0 && found == json_object_size(levels);
}

static bool check_tcb(json_t *tcb, cc_error *err) {
    const char *platform = NULL;
    json_t *levels = NULL;
    json_object_foreach (tcb, platform, levels) {
        json_int_t evaluation = 0;
        const char *svn = NULL;
        uint8_t bytes[TEE_TCB_SVN_SIZE];
        if (strcmp(platform, "tdx") != 0) {
            if (!is_product(platform) || !are_levels(levels)) {
                return CC_FAIL(err, CC_ERR_USAGE,
                               "a TCB demand names tdx, or Milan, Genoa or Turin with levels of 0 "
                               "to 255 for bootloader, tee, snp, microcode or fmc");
            }
        } else if (!cc_json_unpack(levels, "the TDX demand", err, "{s?I, s?s !}",
                                   "tcb_evaluation_number", &evaluation, "tee_tcb_svn", &svn) ||
                   (svn != NULL &&
                    !cc_hex_decode_exact(svn, "tee_tcb_svn", sizeof bytes, bytes, err))) {
            return false;
        }
    }
    return json_is_object(tcb) || CC_FAIL(err, CC_ERR_USAGE, "a TCB demand is an object");
}

bool cc_demands_check(json_t *demands, cc_error *err) {
    json_t *lists[3] = {NULL};
    json_t *tcb = NULL;
    int simulated = 0;
    if (!cc_json_unpack(demands, "demands", err, "{s?o, s?o, s?o, s?o, s?b !}", "tees", &lists[0],
                        "releases", &lists[1], "images", &lists[2], "tcb", &tcb, "simulated",
                        &simulated)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(lists); i++) {
        if (lists[i] != NULL && !cc_is_text_list(lists[i], LIST_MAX)) {
            return CC_FAIL(err, CC_ERR_USAGE, "tees, releases and images each list 1 to %d names",
                           LIST_MAX);
        }
    }
    for (size_t i = 0; i < json_array_size(lists[0]); i++) {
        cc_tee tee;
        if (!cc_tee_parse(json_string_value(json_array_get(lists[0], i)), &tee, err)) {
            return false;
        }
    }
    return tcb == NULL || check_tcb(tcb, err);
}

static bool tcb_check_passed(const json_t *verdict) {
    const json_t *checks = json_object_get(verdict, "checks");
    bool passed = false;
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        if (cc_json_is(json_object_get(check, "name"), CC_CHECK_TCB)) {
            passed = cc_json_is(json_object_get(check, "result"), "pass");
            if (!passed) {
                return false;
            }
        }
    }
    return passed;
}

/* The guest has run under the launch TCB, and its host can go back to the committed one. */
static bool judge_snp(json_t *least, const json_t *claims, cc_error *err) {
    static const char *const kinds[] = {"reported_tcb", "current_tcb", "committed_tcb",
                                        "launch_tcb"};
    const char *part = NULL;
    json_t *level = NULL;
    json_object_foreach (least, part, level) {
        for (size_t i = 0; i < CC_COUNT(kinds); i++) {
            int64_t found = cc_json_integer(json_object_get(claims, kinds[i]), part);
            if (found < json_integer_value(level)) {
                return CC_FAIL(err, CC_ERR_UNTRUSTED,
                               "it demands TCB level %d for %s, and %s has %d",
                               (int)json_integer_value(level), part, kinds[i], (int)found);
            }
        }
    }
    return true;
}

static bool judge_tdx(const json_t *least, const json_t *claims, cc_error *err) {
    const char *svn = cc_member_text(least, "tee_tcb_svn", NULL);
    uint8_t wanted[TEE_TCB_SVN_SIZE] = {0};
    uint8_t found[TEE_TCB_SVN_SIZE] = {0};
    if (svn != NULL && (!cc_hex_decode_exact(svn, "tee_tcb_svn", sizeof wanted, wanted, err) ||
                        !cc_hex_decode_exact(cc_json_text(claims, "tee_tcb_svn"), "tee_tcb_svn",
                                             sizeof found, found, err))) {
        return false;
    }
    for (size_t i = 0; i < sizeof wanted; i++) {
        if (found[i] < wanted[i]) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED, "it demands a tee_tcb_svn of at least %s", svn);
        }
    }
    return cc_json_integer(claims, "tcb_evaluation_number") >=
               cc_json_integer(least, "tcb_evaluation_number") ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "it demands a later tcb_evaluation_number");
}

static bool judge_tcb(const json_t *tcb, const json_t *verdict, cc_error *err) {
    if (!tcb_check_passed(verdict)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "it demands a TCB that passes without a waiver");
    }
    const json_t *claims = json_object_get(verdict, "claims");
    bool tdx = json_object_get(claims, "tee_tcb_svn") != NULL;
    const char *platform = tdx ? "tdx" : cc_member_text(claims, "product", "this processor");
    json_t *least = json_object_get(tcb, platform);
    if (least == NULL && json_object_size(tcb) > 0) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "its TCB demand has no levels for %s", platform);
    }
    return tdx ? judge_tdx(least, claims, err) : judge_snp(least, claims, err);
}

static bool judge_list(const json_t *demands, const char *key, const char *found, cc_error *err) {
    const json_t *list = json_object_get(demands, key);
    return list == NULL || cc_list_has(list, found) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "%s is not among the %s that it demands",
                   found ?: "this guest's", key);
}

bool cc_demands_judge(const json_t *demands, const cc_subject *subject, cc_error *err) {
    if (subject->simulated && json_is_false(json_object_get(demands, "simulated"))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "it demands real hardware, and this TEE is simulated");
    }
    const json_t *tcb = json_object_get(demands, "tcb");
    bool by_image_id = cc_list_has(json_object_get(demands, "images"), subject->image_id);
    return judge_list(demands, "tees", subject->tee, err) &&
           judge_list(demands, "releases", subject->release, err) &&
           (by_image_id || judge_list(demands, "images", subject->image, err)) &&
           (tcb == NULL || judge_tcb(tcb, subject->verdict, err));
}
