/* libvirt's AppArmor profile has no rule for the quote service (12.9, virt-aa-helper.c). QEMU still
 * starts, and the guest gets an empty quote. */
#include <glob.h>
#include <regex.h>

#include "common/file.h"
#include "host/doctor/checks.h"

#define ABSTRACTION "/etc/apparmor.d/abstractions/libvirt-qemu"
#define RULES_MAX ((size_t)1 << 20)

/* AppArmor sees a path with its links resolved, so a rule for /var/run alone does not count. */
#define RULE_PATTERN                                                                               \
    "^[ \t]*(allow )?\"?(/run|@[{]run[}]|/[{],?var/,?[}]run)/tdx-qgs/(qgs[.]socket|[*]+)\"?"       \
    "[ \t]+(rw|wr)"

static bool has_rule(const regex_t *rule, const char *root, const char *files) {
    cc_path pattern;
    cc_error ignored;
    glob_t paths = {0};
    bool found = false;
    if (cc_path_format(&pattern, &ignored, "%s%s", root, files) &&
        glob(pattern.text, 0, NULL, &paths) == 0) {
        for (size_t i = 0; !found && i < paths.gl_pathc; i++) {
            CC_AUTO(cc_buffer) text = {0};
            found = cc_file_read(paths.gl_pathv[i], RULES_MAX, &text, &ignored) &&
                    regexec(rule, cc_buffer_text(&text), 0, NULL, 0) == 0;
        }
    }
    globfree(&paths);
    return found;
}

static bool allows_quotes(const char *root) {
    regex_t rule;
    if (regcomp(&rule, RULE_PATTERN, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0) {
        return false;
    }
    bool allowed = has_rule(&rule, root, ABSTRACTION) ||
                   has_rule(&rule, root, ABSTRACTION ".d/*") ||
                   has_rule(&rule, root, "/etc/apparmor.d/local/abstractions/libvirt-qemu");
    regfree(&rule);
    return allowed;
}

void cc_exam_apparmor(const cc_exam *exam) {
    if (exam->tee != CC_TEE_TDX || exam->vmm != CC_VMM_LIBVIRT ||
        !cc_exam_is_on(exam, "/sys/module/apparmor/parameters/enabled") ||
        !cc_exam_exists(exam, ABSTRACTION)) {
        return;
    }
    bool allowed = allows_quotes(exam->root);
    cc_exam_add(
        exam, "apparmor", cc_exam_require(allowed),
        "put the line `/run/tdx-qgs/qgs.socket rw,` in " ABSTRACTION ".d/tdx-qgs, with mode 0644",
        "libvirt's profile has %s rule for the quote service's socket", allowed ? "a" : "no");
}
