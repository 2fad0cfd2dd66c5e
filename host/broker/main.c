/* cc-broker: the trusted daemon. */
#include <getopt.h>
#include <stdio.h>

#include "common/secret.h"
#include "host/broker/daemon.h"
#include "host/link/vm.h"

static const char help[] =
    "Usage: cc-broker [OPTION]...\n"
    "Attests guests and releases secrets to them. Serves the API on $CC_HOME/broker.sock.\n"
    "cc-sandbox starts one when it needs it; run it yourself to keep it up or to set options.\n"
    "\n"
    "  --tee snp|tdx|sim|sim-tdx  for requests that name none\n"
    "  --kds-url URL              AMD's key service or a mirror (default: $CC_KDS_URL, or AMD's)\n"
    "  --pcs-url URL              Intel's PCS or a PCCS (default: $CC_PCS_URL, or Intel's)\n"
    "  --ca-file FILE             TLS roots for those services (default: $CC_CA_FILE)\n"
    "  --offline                  use cached collateral alone (or set $CC_OFFLINE to 1)\n"
    "  --embedded                 exit after 10 s without a client or a "
    "sandbox\n" CC_SANDBOX_SETTINGS_HELP "\n"
    "Example: cc-broker --tee tdx --pcs-url https://127.0.0.1:8081 --ca-file pccs.pem\n";

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"tee", required_argument, NULL, 't'},     {"kds-url", required_argument, NULL, 'k'},
        {"pcs-url", required_argument, NULL, 'p'}, {"ca-file", required_argument, NULL, 'c'},
        {"offline", no_argument, NULL, 'o'},       {"embedded", no_argument, NULL, 'e'},
        {"listen", required_argument, NULL, 'l'},  CC_SANDBOX_SETTINGS_OPTIONS,
        {"help", no_argument, NULL, 'h'},          {0},
    };
    cc_error err = {CC_ERR_USAGE, "it takes options alone: see --help"};
    bool understood = true;
    cc_daemon_options options = {
        .sandboxes = CC_SANDBOX_SETTINGS_DEFAULT,
        .services = {.kds_url = setting("CC_KDS_URL"),
                     .pcs_url = setting("CC_PCS_URL"),
                     .ca_file = setting("CC_CA_FILE"),
                     .offline = setting("CC_OFFLINE") != NULL && setting("CC_OFFLINE")[0] != '0'}};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 't':
            options.default_tee = optarg;
            break;
        case 'l':
            options.listen = optarg;
            break;
        case 'k':
            options.services.kds_url = optarg;
            break;
        case 'p':
            options.services.pcs_url = optarg;
            break;
        case 'c':
            options.services.ca_file = optarg;
            break;
        case 'o':
            options.services.offline = true;
            break;
        case 'e':
            options.embedded = true;
            break;
        case CC_SETTING_VIA ... CC_SETTING_LEASE:
            understood &= cc_sandbox_settings_option(&options.sandboxes, option, optarg, &err);
            break;
        default:
            (void)fputs(help, option == 'h' ? stdout : stderr);
            return option == 'h' ? 0 : 2;
        }
    }
    cc_tee tee;
    if (optind < argc || !understood ||
        !cc_sandbox_settings_finish(&options.sandboxes, options.default_tee, options.embedded,
                                    &err) ||
        !cc_secret_protect_process(&err) ||
        (options.default_tee != NULL && !cc_tee_parse(options.default_tee, &tee, &err)) ||
        !cc_daemon_run(&options, &err)) {
        (void)fprintf(stderr, "cc-broker: %s\n", err.message);
        return err.code == CC_ERR_USAGE ? 2 : 1;
    }
    return 0;
}
