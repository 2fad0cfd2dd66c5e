#include <assert.h>
#include <getopt.h>
#include <string.h>

#include "attestation/cli/cli.h"
#include "common/text.h"

#define TIMEOUT_MAX_S 3600
#define OPTIONS_MAX 32
#define FIRST_ROW 256 /* What getopt returns for the first long option: past every letter. */

const char cc_cli_options_help[] =
    "EVIDENCE is a file, a folder of parts, or - for standard input.\n"
    "\n"
    "What to trust:\n"
    "  --collateral FILE|DIR   certificates, CRLs and Intel's JSON, by content; may repeat\n"
    "  --root FILE             trust one more root (reported as simulated), or an NRAS key set\n"
    "  --at TIME               judge as of this RFC 3339 time, and not now\n"
    "What to expect:\n"
    "  --policy FILE           a JSON policy; the options below override it\n"
    "  --measurement HEX       the launch measurement; may repeat, to allow several\n"
    "  --manifest FILE|DIR     verify: a release that it must come from; may repeat\n"
    "  --report-data HEX       the report data or nonce; zeros fill a shorter one\n"
    "  --host-data HEX         SNP's HOST_DATA or TDX's MRCONFIGID\n"
    "  --event-log FILE        a TDX event log, which must replay to the RTMRs\n"
    "  --allow-debug           accept a guest whose memory the host can read\n"
    "  --allow-vmpl N          accept an SNP report for this VMPL as well as 0\n"
    "  --allow-tcb STATUS,...  accept these of Intel's statuses as well as UpToDate\n"
    "Where to fetch missing collateral:\n"
    "  --offline               nowhere; with --cache-dir, from that cache alone\n"
    "  --kds-url URL           AMD's key service, or a mirror\n"
    "  --pcs-url URL           Intel's PCS, or a PCCS\n"
    "  --nras-url URL          NVIDIA's attestation service\n"
    "  --proxy URL             in place of $https_proxy\n"
    "  --ca-file FILE          roots for TLS, in place of the system's\n"
    "  --cache-dir DIR         in place of $XDG_CACHE_HOME/cc-sandbox/collateral\n"
    "  --timeout SECONDS       for one item, with its retries (30)\n"
    "Output:\n"
    "  --json                  one JSON object\n"
    "\n"
    "Exit status: 0 accepted, 1 rejected, 2 wrong usage or an unreadable file,\n"
    "3 a collateral service could not be reached.\n";

static bool store(const cc_cli_option *row, const char *value, cc_error *err) {
    if (row->flag != NULL) {
        *row->flag = true;
        return true;
    }
    if (row->list != NULL) {
        if (row->list->count == CC_CLI_REPEATS_MAX) {
            return CC_FAIL(err, CC_ERR_USAGE, "--%s may be given %d times", row->name,
                           CC_CLI_REPEATS_MAX);
        }
        row->list->items[row->list->count++] = value;
        return true;
    }
    if (*row->text != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "--%s is given twice", row->name);
    }
    *row->text = value;
    return true;
}

bool cc_cli_scan(int argc, char **argv, const cc_cli_option *rows, size_t count, bool *help,
                 cc_error *err) {
    assert(count <= OPTIONS_MAX);
    struct option table[OPTIONS_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++) {
        /* Each needs its own number, or getopt takes an ambiguous prefix for the first. */
        table[i] = (struct option){rows[i].name, rows[i].flag == NULL, NULL, FIRST_ROW + (int)i};
    }
    table[count] = (struct option){"help", no_argument, NULL, 'h'};

    for (int got; (got = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (got == ':') {
            return CC_FAIL(err, CC_ERR_USAGE, "%.64s needs a value; see --help", argv[optind - 1]);
        }
        if (got == '?') {
            char letter[] = {'-', (char)optopt, '\0'};
            return CC_FAIL(err, CC_ERR_USAGE, "%.64s is not an option of this command; see --help",
                           optopt > 0 && optopt < FIRST_ROW ? letter : argv[optind - 1]);
        }
        if (got == 'h') {
            *help = true;
        } else if (!store(&rows[got - FIRST_ROW], optarg, err)) {
            return false;
        }
    }
    return true;
}

static bool read_operands(int count, char **operands, cc_cli_options *options, cc_error *err) {
    if (count == 0) {
        return options->help ||
               CC_FAIL(err, CC_ERR_USAGE, "name the evidence: a file, a folder or -; see --help");
    }
    if (count > 1) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "expected one piece of evidence, found '%.200s' and '%.200s'; see --help",
                       operands[0], operands[1]);
    }
    options->evidence = operands[0];
    return true;
}

bool cc_cli_options_parse(int argc, char **argv, cc_cli_options *out, cc_error *err) {
    cc_cli_options o = {0};
    const char *timeout = NULL;
    const cc_cli_option rows[] = {
        {"collateral", .list = &o.collateral},
        {"root", .list = &o.roots},
        {"at", .text = &o.at},
        {"policy", .text = &o.policy},
        {"measurement", .list = &o.measurements},
        {"manifest", .list = &o.manifests},
        {"report-data", .text = &o.report_data},
        {"host-data", .text = &o.host_data},
        {"event-log", .text = &o.event_log},
        {"allow-debug", .flag = &o.allow_debug},
        {"allow-vmpl", .list = &o.vmpls},
        {"allow-tcb", .list = &o.tcb_statuses},
        {"offline", .flag = &o.offline},
        {"kds-url", .text = &o.services.kds_url},
        {"pcs-url", .text = &o.services.pcs_url},
        {"nras-url", .text = &o.services.nras_url},
        {"proxy", .text = &o.services.proxy},
        {"ca-file", .text = &o.services.ca_file},
        {"cache-dir", .text = &o.services.cache_dir},
        {"timeout", .text = &timeout},
        {"output", .text = &o.output},
        {"json", .flag = &o.json},
    };
    uint64_t seconds = 0;
    if (!cc_cli_scan(argc, argv, rows, CC_COUNT(rows), &o.help, err) ||
        !read_operands(argc - optind, argv + optind, &o, err) ||
        (timeout != NULL &&
         !cc_number_parse(timeout, "--timeout", 1, TIMEOUT_MAX_S, &seconds, err))) {
        return false;
    }
    if (o.output != NULL && strcmp(argv[0], "fetch") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "only fetch takes --output");
    }
    if (o.manifests.count > 0 && (strcmp(argv[0], "fetch") == 0 || strcmp(argv[0], "bench") == 0 ||
                                  strcmp(argv[0], "show") == 0)) {
        return CC_FAIL(err, CC_ERR_USAGE, "only verify takes --manifest");
    }
    o.services.timeout_ms = (int64_t)seconds * 1000;
    o.services.offline = o.offline;
    *out = o;
    return true;
}
