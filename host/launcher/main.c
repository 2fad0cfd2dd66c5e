#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "common/io.h"
#include "host/doctor/doctor.h"
#include "host/launcher/bridge.h"
#include "host/launcher/launch.h"

#define EXIT_USAGE 2
#define DESCRIPTION_MAX 65536

static const char help[] =
    "Usage: cc-launch [--dump FILE]\n"
    "       cc-launch --dial TICKET\n"
    "       cc-launch --doctor [--tee TEE] [--vmm VMM] [--firmware FILE] [--root DIR] [--json]\n"
    "       cc-launch --print <DESCRIPTION\n"
    "       cc-launch --bridge PROGRAM [ARGUMENT]...\n"
    "\n"
    "Runs one VM for the broker at the other end of standard input and output.\n"
    "\n"
    "  --dump FILE      write the guest's memory, as the host sees it, before destroying the VM\n"
    "  --dial TICKET    dial the broker that this file names instead, as a Nomad job does\n"
    "  --doctor         check whether this host can launch, and name each fix\n"
    "  --tee TEE        snp, tdx, sim or sim-tdx (default: by the processor)\n"
    "  --vmm VMM        qemu (default) or libvirt\n"
    "  --firmware FILE  also check this firmware\n"
    "  --root DIR       examine a recorded tree in place of /\n"
    "  --json           print the checks as JSON\n"
    "  --print          show QEMU's arguments or libvirt's XML for a VM description\n"
    "  --bridge         hold the lease for a launcher that PROGRAM runs on another host\n"
    "  --help, --version\n"
    "\n"
    "Environment: CC_ACCEL, CC_QEMU, CC_QEMU_USER, CC_CGROUP, CC_CACHE_LIMIT_MIB,\n"
    "LIBVIRT_DEFAULT_URI.\n"
    "Exit status: 0 done, 1 failed, 2 wrong usage.\n"
    "\n"
    "Example: ssh host cc-launch --doctor --tee snp\n";

typedef struct {
    int mode; /* The letter of --dump, --dial, --doctor, --print, --help or --version; or 0. */
    const char *path; /* Of --dump or --dial. */
    cc_tee tee;
    cc_doctor_options doctor;
    bool json;
    bool has_doctor_options;
} arguments;

static bool take_doctor_option(arguments *args, int letter, cc_error *err) {
    args->has_doctor_options = true;
    switch (letter) {
    case 't':
        args->doctor.tee = &args->tee;
        return cc_tee_parse(optarg, &args->tee, err);
    case 'm':
        return cc_vmm_parse(optarg, &args->doctor.vmm, err);
    case 'f':
        args->doctor.firmware = optarg;
        return true;
    case 'r':
        args->doctor.root = optarg;
        return true;
    default:
        args->json = true;
        return true;
    }
}

static bool parse(int argc, char **argv, arguments *args, cc_error *err) {
    static const struct option options[] = {
        {"dump", required_argument, NULL, 'U'},     {"dial", required_argument, NULL, 'T'},
        {"doctor", no_argument, NULL, 'D'},         {"print", no_argument, NULL, 'P'},
        {"help", no_argument, NULL, 'H'},           {"version", no_argument, NULL, 'V'},
        {"tee", required_argument, NULL, 't'},      {"vmm", required_argument, NULL, 'm'},
        {"firmware", required_argument, NULL, 'f'}, {"root", required_argument, NULL, 'r'},
        {"json", no_argument, NULL, 'j'},           {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (letter == '?' || letter == ':') {
            return CC_FAIL(err, CC_ERR_USAGE, "%s %s", argv[optind - 1],
                           letter == ':' ? "needs a value" : "is not an option");
        }
        if (letter >= 'a') {
            if (!take_doctor_option(args, letter, err)) {
                return false;
            }
        } else if (args->mode == 0 || letter == 'H') {
            args->mode = letter;
            args->path = optarg;
        } else {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "give only one of --dump, --dial, --doctor and --print");
        }
    }
    if (optind < argc) {
        return CC_FAIL(err, CC_ERR_USAGE, "unexpected argument '%s'", argv[optind]);
    }
    return !args->has_doctor_options || args->mode == 'D' || args->mode == 'H' ||
           CC_FAIL(err, CC_ERR_USAGE, "--tee, --vmm, --firmware, --root and --json need --doctor");
}

static int complain(const cc_error *err, int status) {
    (void)fprintf(stderr, "cc-launch: %s%s\n", err->message,
                  status == EXIT_USAGE ? " (see --help)" : "");
    return status;
}

static int show(cc_bytes text, int status) {
    cc_error err;
    return cc_io_write_all(STDOUT_FILENO, text, CC_NEVER, &err) ? status
                                                                : complain(&err, EXIT_FAILURE);
}

static int run_doctor(const arguments *args) {
    cc_doctor_report report;
    cc_doctor_examine(&args->doctor, &report);
    CC_AUTO(cc_buffer) text = {0};
    cc_error err;
    if (!(args->json ? cc_doctor_format_json : cc_doctor_format_text)(&report, &text, &err)) {
        return complain(&err, EXIT_FAILURE);
    }
    return show(cc_buffer_bytes(&text), cc_doctor_passed(&report) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int run_print(void) {
    CC_AUTO(cc_buffer) description = {0};
    CC_AUTO(cc_buffer) text = {0};
    cc_error err;
    if (!cc_io_read_all(STDIN_FILENO, DESCRIPTION_MAX, CC_NEVER, &description, &err) ||
        !cc_launch_print(cc_buffer_bytes(&description), &text, &err)) {
        return complain(&err, EXIT_FAILURE);
    }
    return show(cc_buffer_bytes(&text), EXIT_SUCCESS);
}

static int run_launch(const arguments *args) {
    cc_error err;
    bool dials = args->mode == 'T';
    if (!dials && isatty(STDIN_FILENO)) {
        cc_error_set(&err, CC_ERR_USAGE, "this program is run by a broker; try `cc-sandbox run`");
        return complain(&err, EXIT_USAGE);
    }
    switch (dials ? cc_launch_dial(args->path, &err)
                  : cc_launch_serve(STDIN_FILENO, STDOUT_FILENO, args->path, &err)) {
    case CC_LAUNCH_ENDED:
        return EXIT_SUCCESS;
    case CC_LAUNCH_REFUSED:
        return EXIT_FAILURE;
    default:
        return complain(&err, EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    arguments args = {0};
    cc_error err;
    if (argc > 2 && strcmp(argv[1], "--bridge") == 0) {
        return cc_bridge_serve(STDIN_FILENO, STDOUT_FILENO, argv + 2, &err)
                   ? EXIT_SUCCESS
                   : complain(&err, EXIT_FAILURE);
    }
    if (!parse(argc, argv, &args, &err)) {
        return complain(&err, EXIT_USAGE);
    }
    switch (args.mode) {
    case 'H':
        return show(cc_bytes_of_text(help), EXIT_SUCCESS);
    case 'V':
        return show(cc_bytes_of_text("cc-launch " CC_VERSION "\n"), EXIT_SUCCESS);
    case 'D':
        return run_doctor(&args);
    case 'P':
        return run_print();
    default:
        return run_launch(&args);
    }
}
