/* `cc-verify receipt`: checks a sandbox's receipt offline, and shows it. */
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "attestation/cli/cli.h"
#include "attestation/receipt/check.h"
#include "attestation/receipt/envelope.h"
#include "common/file.h"
#include "common/io.h"
#include "common/text.h"

#define KEY_FILE_MAX 4096
#define SPACE " \t\r\n"

static const char help[] =
    "Usage: cc-verify receipt FILE|- --broker-key HEX|FILE [OPTION]...\n"
    "Checks a sandbox's receipt, and shows it as a timeline. It never uses the network: each "
    "piece\n"
    "of evidence is judged with the collateral in the receipt, as of when the broker judged it.\n"
    "\n"
    "  --broker-key HEX|FILE   from `cc-sandbox receipt --broker-key`; never from the receipt\n"
    "  --allow-simulated       accept a simulated session, which proves nothing about hardware\n"
    "  --manifest FILE|DIR     a release that each boot must come from; may repeat\n"
    "  --measurement HEX       a launch measurement that each boot must have; may repeat\n"
    "  --policy FILE           a JSON policy for each piece of evidence\n"
    "  --allow-tcb STATUS,...  accept these of Intel's statuses as well as UpToDate\n"
    "  --at TIME               judge the evidence as of this RFC 3339 time instead\n"
    "  --json                  one JSON object\n"
    "\n"
    "Exit status: 0 accepted, 1 rejected, 2 wrong usage or an unreadable file.\n"
    "\n"
    "Example:\n"
    "  cc-verify receipt session.receipt --broker-key broker.key --manifest release/\n";

/* Prints text that the receipt chose, with nothing in it that steers a terminal. */
__attribute__((format(printf, 1, 2))) static void put(const char *format, ...) {
    char text[4096];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    cc_text_clean(text);
    (void)fputs(text, stdout);
}

#define PUT_LINE(...) (put(__VA_ARGS__), (void)putchar('\n'))

static void put_member(const char *before, const json_t *object, const char *key) {
    const char *text = cc_json_text(object, key);
    if (text[0] != '\0') {
        put("%s%s", before, text);
    }
}

/* What the broker decided comes before any text that the workload chose. */
static void print_entry(const json_t *entry) {
    const char *decision = cc_json_text(entry, "policy_decision");
    const char *outcome = cc_json_text(entry, "outcome");
    const json_t *secrets = json_object_get(entry, "secrets");
    put("  %s  %-17s %-8s", cc_json_text(entry, "time"), cc_json_text(entry, "what"),
        strcmp(decision, "deny") == 0               ? "DENIED"
        : strcmp(decision, "pending_approval") == 0 ? "pending"
        : decision[0] != '\0' && outcome[0] == '\0' ? "unknown"
                                                    : outcome);
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        put(" [secret %s]", json_string_value(json_array_get(secrets, i)) ?: "");
    }
    if (cc_json_text(entry, "approver")[0] != '\0') {
        put(" [approver %s]", cc_json_text(entry, "approver"));
    }
    put_member(" ", entry, "method");
    put_member(" ", entry, "host");
    if (cc_json_integer(entry, "port") != 0) {
        put(":%lld", cc_json_integer(entry, "port"));
    }
    put_member("", entry, "path");
    put_member(" ", entry, "detail");
    put_member(" -- ", entry, "reason");
    put_member(" -- ", entry, "note");
    (void)putchar('\n');
}

static void print_facts(const json_t *report) {
    const json_t *sandbox = json_object_get(report, "sandbox");
    size_t i = 0;
    const json_t *item = NULL;
    PUT_LINE("Sandbox %s, of user %s in tenant %s%s", cc_json_text(sandbox, "sandbox"),
             cc_json_text(sandbox, "user_id"), cc_json_text(sandbox, "tenant_id"),
             json_is_true(json_object_get(report, "simulated")) ? " (SIMULATED)" : "");
    PUT_LINE("  issued    %s, under the key %s", cc_json_text(report, "issued"),
             cc_json_text(report, "broker_key"));
    PUT_LINE("  image     %s, %s", cc_json_text(sandbox, "image"),
             cc_json_text(sandbox, "image_id"));
    json_array_foreach (json_object_get(report, "boots"), i, item) {
        PUT_LINE("  boot %-4zu %s, release %s, launch %s", i + 1, cc_json_text(item, "tee"),
                 cc_json_text(item, "release"), cc_json_text(item, "launch_id"));
        PUT_LINE("            measurement %s", cc_json_text(item, "measurement"));
        if (json_object_get(item, "rtmr1") != NULL) {
            PUT_LINE("            rtmr1       %s", cc_json_text(item, "rtmr1"));
            PUT_LINE("            rtmr2       %s", cc_json_text(item, "rtmr2"));
        }
    }
    json_array_foreach (json_object_get(report, "secrets"), i, item) {
        PUT_LINE("  secret    %s, uses: %lld", cc_json_text(item, "name"),
                 cc_json_integer(item, "uses"));
    }
    json_array_foreach (json_object_get(report, "approvals"), i, item) {
        put("  approval  %s, %s", cc_json_text(item, "approval_id"), cc_json_text(item, "state"));
        put_member(", decided by ", item, "approver");
        (void)putchar('\n');
    }
    const json_t *audit = json_object_get(report, "audit");
    PUT_LINE("  audit     %lld records, up to the hash %s", cc_json_integer(audit, "records"),
             cc_json_text(audit, "hash"));
}

static void print_sentences(const char *before, const json_t *sentences) {
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        PUT_LINE("%s%s", before, json_string_value(json_array_get(sentences, i)));
    }
}

static void print_accept(const json_t *report) {
    const json_t *timeline = json_object_get(report, "timeline");
    const json_t *proven = json_object_get(report, "hardware_proves");
    print_facts(report);
    puts("\nTimeline:");
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        print_entry(json_array_get(timeline, i));
    }
    puts(json_array_size(proven) > 0 ? "\nThe hardware proves:" : "\nThe hardware proves nothing.");
    print_sentences("  - ", proven);
    puts("On the broker's word:");
    print_sentences("  - ", json_object_get(report, "brokers_word"));
    (void)putchar('\n');
    print_sentences("warning: ", json_object_get(report, "warnings"));
    PUT_LINE("ACCEPT: %s", cc_json_text(report, "message"));
}

static bool read_key(const char *given, cc_public_key *out, cc_error *err) {
    if (given == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "give --broker-key: `cc-sandbox receipt --broker-key` prints it");
    }
    if (cc_hex_decode_exact(given, "the key", sizeof out->bytes, out->bytes, err)) {
        return true;
    }
    CC_AUTO(cc_buffer) file = {0};
    if (!cc_file_read(given, KEY_FILE_MAX, &file, err)) {
        return CC_FAIL_CONTEXT(err, "--broker-key is 64 hex digits, or a file that has them");
    }
    cc_buffer_consume(&file, file.len - cc_text_skip_bom(cc_buffer_bytes(&file)).len);
    cc_buffer_consume(&file, strspn(cc_buffer_text(&file), SPACE));
    while (file.len > 0 && strchr(SPACE, file.data[file.len - 1]) != NULL) {
        cc_buffer_set_len(&file, file.len - 1);
    }
    return cc_hex_decode_exact(cc_buffer_text(&file), "the key", sizeof out->bytes, out->bytes,
                               err) ||
           CC_FAIL_CONTEXT(err, "%s", given);
}

static bool read_receipt(int count, char **operands, cc_buffer *out, cc_error *err) {
    if (count != 1) {
        return CC_FAIL(err, CC_ERR_USAGE, "name one receipt: a file, or -; see --help");
    }
    return strcmp(operands[0], "-") == 0
               ? cc_io_read_all(STDIN_FILENO, CC_RECEIPT_MAX, CC_NEVER, out, err)
               : cc_file_read(operands[0], CC_RECEIPT_MAX, out, err);
}

static int conclude(cc_bytes file, const cc_receipt_trust *trust, bool as_json) {
    cc_error err;
    CC_AUTO(json_t) *report = NULL;
    bool accepted = cc_receipt_check(file, trust, &report, &err);
    if (report == NULL) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (as_json) {
        (void)json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        (void)putchar('\n');
    } else if (accepted) {
        print_accept(report);
    } else {
        PUT_LINE("REJECT (%s): %s", cc_json_text(report, "reason"), err.message);
    }
    return accepted ? CC_EXIT_OK : CC_EXIT_REJECTED;
}

int cc_cli_receipt(int argc, char **argv) {
    cc_error err;
    cc_cli_options o = {0};
    cc_receipt_trust trust = {0};
    const char *key = NULL;
    const cc_cli_option rows[] = {
        {"broker-key", .text = &key},
        {"allow-simulated", .flag = &trust.allow_simulated},
        {"manifest", .list = &o.manifests},
        {"measurement", .list = &o.measurements},
        {"policy", .text = &o.policy},
        {"allow-tcb", .list = &o.tcb_statuses},
        {"at", .text = &o.at},
        {"json", .flag = &o.json},
        {"offline", .flag = &o.offline}, /* It always is. */
    };
    if (!cc_cli_scan(argc, argv, rows, CC_COUNT(rows), &o.help, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (o.help) {
        (void)fputs(help, stdout);
        return CC_EXIT_OK;
    }
    CC_AUTO(cc_cli_inputs) in = {0};
    CC_AUTO(cc_release_set) releases = {0};
    CC_AUTO(cc_buffer) file = {0};
    if (!read_key(key, &trust.broker_key, &err) || !cc_cli_load_policy(&o, &in, &err) ||
        !cc_release_set_load(o.manifests.items, o.manifests.count, &releases, &err) ||
        !read_receipt(argc - optind, argv + optind, &file, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    trust.policy = in.policy;
    trust.releases = &releases;
    trust.at = o.at != NULL ? &in.at : NULL;
    return conclude(cc_buffer_bytes(&file), &trust, o.json);
}
