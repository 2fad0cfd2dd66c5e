#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "attestation/attest/imds.h"
#include "attestation/attest/secret.h"
#include "common/io.h"
#include "common/openssl.h"
#include "common/secret.h"
#include "common/text.h"

#define RANDOM_NONCE_SIZE 32

enum {
    EXIT_OK,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_UNREACHABLE
};

static const char help[] =
    "Usage: cc-attest report [OPTION]...\n"
    "       cc-attest secret NAME --broker URL [--key FILE] [--ca-file FILE] [OPTION]...\n"
    "       cc-attest key FILE\n"
    "\n"
    "`report` prints this confidential VM's attestation evidence, for cc-verify. `secret` shows\n"
    "evidence to a broker, and prints the secret that it gives. Run both as root. `key` makes an\n"
    "instance key unless FILE has one, and prints the thumbprint by which it is enrolled.\n"
    "\n"
    "  --broker URL       https://HOST[:PORT] (default: $CC_BROKER_URL)\n"
    "  --key FILE         the instance key, if the secret asks for one\n"
    "  --ca-file FILE     the broker's TLS roots, in place of the system's\n"
    "\n"
    "  --report-data HEX  1 to 64 bytes for the evidence to hold (default: 32 random ones)\n"
    "  --nonce HEX        the same\n"
    "  --interface NAME   auto (default), sev-guest, configfs-tsm, tdx-guest or azure-vtpm\n"
    "  --vmpl N           SEV-SNP: the privilege level to report, 0 (default) to 3\n"
    "  --hex              print binary evidence as hex, as is always done on a terminal\n"
    "  --sysroot DIR      look for dev/ and sys/ under DIR\n"
    "  --tcti TCTI        Azure: the TPM (default: device:/dev/tpmrm0)\n"
    "  --imds-url URL     Azure: the metadata service (default: " CC_IMDS_DEFAULT_URL ")\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 no evidence or refused, 2 wrong usage, 3 the host or a service "
    "failed.\n"
    "\n"
    "Example:\n"
    "  sudo cc-attest report --nonce 5eed | cc-verify - --report-data 5eed\n";

typedef struct {
    const char *command;
    const char *operand;
    cc_attest_options report;
    cc_attest_secret_options secret;
    bool hex, help, version;
} arguments;

static bool read_data(const char *text, cc_attest_options *out, cc_error *err) {
    const char *digits = strncasecmp(text, "0x", 2) == 0 ? text + 2 : text;
    size_t len = strlen(digits) / 2;
    if (out->data_len > 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "give --report-data or --nonce only once");
    }
    if (len == 0 || len > sizeof out->data || strlen(digits) % 2 != 0) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the report data must be 1 to %zu bytes in hex, found %zu characters",
                       sizeof out->data, strlen(digits));
    }
    out->data_len = len;
    return cc_hex_decode_exact(digits, "the report data", len, out->data, err);
}

static bool read_interface(const char *name, cc_attest_interface *out, cc_error *err) {
    for (cc_attest_interface i = 0; i < CC_ATTEST_INTERFACE_COUNT; i++) {
        if (strcmp(name, cc_attest_interface_names[i]) == 0) {
            *out = i;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "there is no interface \"%s\"", name);
}

static bool read_option(int option, const char *value, arguments *out, cc_error *err) {
    uint64_t vmpl = 0;
    switch (option) {
    case 'd':
        return read_data(value, &out->report, err);
    case 'i':
        return read_interface(value, &out->report.interface, err);
    case 'l':
        if (!cc_number_parse(value, "--vmpl", 0, 3, &vmpl, err)) {
            return false;
        }
        out->report.vmpl = (uint32_t)vmpl;
        return true;
    case 'r':
        out->report.root = value;
        return true;
    case 't':
        /* Given no name, tpm2-tss would try every device and port that it knows. */
        out->report.tcti = value;
        return value[0] != '\0' || CC_FAIL(err, CC_ERR_USAGE, "--tcti is empty");
    case 'u':
        return cc_base_url_parse(value, "--imds-url", &out->report.imds, err);
    case 'b':
        return cc_base_url_parse(value, "--broker", &out->secret.broker, err);
    case 'k':
        out->secret.key_path = value;
        return true;
    case 'c':
        out->secret.ca_file = value;
        return true;
    default:
        out->hex |= option == 'x';
        out->help |= option == 'h';
        out->version |= option == 'V';
        return true;
    }
}

static bool read_arguments(int argc, char **argv, arguments *out, cc_error *err) {
    static const struct option options[] = {
        {"report-data", required_argument, NULL, 'd'},
        {"nonce", required_argument, NULL, 'd'},
        {"interface", required_argument, NULL, 'i'},
        {"vmpl", required_argument, NULL, 'l'},
        {"sysroot", required_argument, NULL, 'r'},
        {"tcti", required_argument, NULL, 't'},
        {"imds-url", required_argument, NULL, 'u'},
        {"broker", required_argument, NULL, 'b'},
        {"key", required_argument, NULL, 'k'},
        {"ca-file", required_argument, NULL, 'c'},
        {"hex", no_argument, NULL, 'x'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    if (!cc_base_url_parse(CC_IMDS_DEFAULT_URL, "--imds-url", &out->report.imds, err)) {
        return false;
    }
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == '?' || option == ':') {
            return CC_FAIL(err, CC_ERR_USAGE, "%s %s", argv[optind - 1],
                           option == '?' ? "is not an option" : "needs a value");
        }
        if (!read_option(option, optarg, out, err)) {
            return false;
        }
    }
    out->command = optind < argc ? argv[optind] : "";
    out->operand = optind + 2 == argc ? argv[optind + 1] : NULL;
    return out->help || out->version ||
           (optind + 1 == argc && strcmp(out->command, "report") == 0) ||
           (out->operand != NULL &&
            (strcmp(out->command, "secret") == 0 || strcmp(out->command, "key") == 0)) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "expected the command \"report\", \"secret NAME\" or \"key FILE\", and options");
}

static bool print_evidence(const cc_attest_result *result, bool hex, cc_error *err) {
    const cc_buffer *evidence = &result->evidence;
    if (hex && result->interface != CC_ATTEST_AZURE_VTPM) {
        for (size_t i = 0; i < evidence->len; i++) {
            printf("%02x", evidence->data[i]);
        }
        putchar('\n');
    } else {
        (void)fwrite(evidence->data, 1, evidence->len, stdout);
    }
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           CC_FAIL_ERRNO(err, "cannot write the evidence");
}

static bool report(arguments *given, cc_error *err) {
    cc_attest_options *options = &given->report;
    if (options->data_len == 0) {
        options->data_len = RANDOM_NONCE_SIZE;
        if (!cc_random(options->data, options->data_len, err)) {
            return false;
        }
    }
    CC_AUTO(cc_attest_result) result = {0};
    if (!cc_attest_report(options, &result, err)) {
        return err->code == CC_ERR_SYSTEM && geteuid() != 0 &&
               CC_FAIL(err, err->code, "%s (this usually needs root)", err->message);
    }
    char data[CC_HEX_SIZE(CC_COLLECT_DATA_SIZE)];
    fprintf(stderr, "cc-attest: %s evidence from %s, with report data %s\n",
            cc_collect_tee_name(result.tee), cc_attest_interface_names[result.interface],
            cc_hex_encode((cc_bytes){options->data, options->data_len}, data));
    if (result.warning.message[0] != '\0') {
        fprintf(stderr, "cc-attest: warning: %s\n", result.warning.message);
    }
    return print_evidence(&result, given->hex || isatty(STDOUT_FILENO), err);
}

static bool print_key(const char *path, cc_error *err) {
    char thumbprint[CC_KBS_THUMBPRINT_SIZE];
    return cc_attest_key(path, thumbprint, err) &&
           ((puts(thumbprint) >= 0 && fflush(stdout) == 0) || CC_FAIL_ERRNO(err, "cannot write"));
}

static bool print_secret(arguments *given, cc_error *err) {
    cc_attest_secret_options *options = &given->secret;
    options->name = given->operand;
    if (given->report.data_len > 0 || given->hex) {
        return CC_FAIL(err, CC_ERR_USAGE, "--nonce, --report-data and --hex are for `report`");
    }
    CC_AUTO(cc_buffer) value = {0};
    return cc_secret_protect_process(err) &&
           (options->broker.text[0] != '\0' ||
            cc_base_url_parse(getenv("CC_BROKER_URL") ?: "", "--broker", &options->broker, err)) &&
           cc_attest_secret(options, given->report, &value, err) &&
           cc_io_write_all(STDOUT_FILENO, cc_buffer_bytes(&value), CC_NEVER, err);
}

static bool run(arguments *given, cc_error *err) {
    if (strcmp(given->command, "key") == 0) {
        return print_key(given->operand, err);
    }
    return strcmp(given->command, "secret") == 0 ? print_secret(given, err) : report(given, err);
}

int main(int argc, char **argv) {
    arguments given = {.report.root = ""};
    cc_error err;
    if (!read_arguments(argc, argv, &given, &err)) {
        fprintf(stderr, "cc-attest: %s\nSee cc-attest --help.\n", err.message);
        return EXIT_USAGE;
    }
    if (given.help || given.version) {
        fputs(given.help ? help : "cc-attest " CC_VERSION "\n", stdout);
        return EXIT_OK;
    }
    /* tpm2-tss would log each expected miss as an error. */
    (void)setenv("TSS2_LOG", "all+none", 0);
    if (run(&given, &err)) {
        return EXIT_OK;
    }
    fprintf(stderr, "cc-attest: %s\n", err.message);
    return err.code == CC_ERR_USAGE         ? EXIT_USAGE
           : err.code == CC_ERR_UNAVAILABLE ? EXIT_UNREACHABLE
                                            : EXIT_FAILED;
}
