#include <getopt.h>
#include <string.h>

#include "attestation/cli/cli.h"
#include "common/text.h"

#define TIMEOUT_MAX_S 3600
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
    "  --manifest FILE|DIR     a release that the evidence must come from; may repeat\n"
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

/* An option, and the one place that its value goes. */
typedef struct {
    const char *name;
    bool *flag;
    const char **text;
    cc_cli_list *list;
} option_row;

static bool store(const option_row *row, const char *value, cc_error *err) {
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

static const option_row *row_of_letter(const option_row *rows, int letter) {
    const char *name = letter == 'h' ? "help" : "output";
    while (strcmp(rows->name, name) != 0) {
        rows++;
    }
    return rows;
}

static bool scan(int argc, char **argv, const option_row *rows, const struct option *table,
                 cc_error *err) {
    optind = 0;
    opterr = 0;
    for (int got; (got = getopt_long(argc, argv, ":ho:", table, NULL)) != -1;) {
        if (got == ':') {
            return CC_FAIL(err, CC_ERR_USAGE, "%.64s needs a value", argv[optind - 1]);
        }
        if (got == '?') {
            char letter[] = {'-', (char)optopt, '\0'};
            return CC_FAIL(err, CC_ERR_USAGE, "unknown option %.64s; see --help",
                           optopt > 0 && optopt < FIRST_ROW ? letter : argv[optind - 1]);
        }
        if (!store(got >= FIRST_ROW ? &rows[got - FIRST_ROW] : row_of_letter(rows, got), optarg,
                   err)) {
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
    const option_row rows[] = {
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
        {"help", .flag = &o.help},
    };
    struct option table[CC_COUNT(rows) + 1] = {0};
    for (size_t i = 0; i < CC_COUNT(rows); i++) {
        table[i].name = rows[i].name;
        table[i].has_arg = rows[i].flag != NULL ? no_argument : required_argument;
        /* Distinct, or getopt takes an ambiguous prefix for the first option that has it. */
        table[i].val = FIRST_ROW + (int)i;
    }
    uint64_t seconds = 0;
    if (!scan(argc, argv, rows, table, err) ||
        !read_operands(argc - optind, argv + optind, &o, err) ||
        (timeout != NULL &&
         !cc_number_parse(timeout, "--timeout", 1, TIMEOUT_MAX_S, &seconds, err))) {
        return false;
    }
    if (o.output != NULL && strcmp(argv[0], "fetch") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "only fetch takes --output");
    }
    o.services.timeout_ms = (int64_t)seconds * 1000;
    o.services.offline = o.offline;
    *out = o;
    return true;
}
