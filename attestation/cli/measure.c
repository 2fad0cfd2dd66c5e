/* cc-verify measure */
#include <getopt.h>
#include <stdio.h>

#include "attestation/cli/cli.h"
#include "attestation/measure/snp_launch.h"
#include "attestation/measure/tdx_launch.h"
#include "attestation/release/release.h"
#include "common/text.h"

static const char help[] =
    "Usage: cc-verify measure --firmware FILE [--kernel FILE [--initrd FILE] [--cmdline TEXT]] "
    "...\n"
    "       cc-verify measure --release DIR ...\n"
    "Computes from files what a guest's evidence will say: SEV-SNP's launch digest, or TDX's\n"
    "MRTD, RTMR1 and RTMR2.\n"
    "\n"
    "  --tee NAME            snp (default), tdx, sim or sim-tdx\n"
    "  --release DIR         take the files and command line from a release\n"
    "  --firmware FILE       an OVMF image\n"
    "  --kernel FILE         for direct boot; without it only the firmware is measured\n"
    "  --initrd FILE\n"
    "  --cmdline TEXT        as given to QEMU's -append\n"
    "  --json                print one JSON object\n"
    "SEV-SNP only:\n"
    "  --vcpus N             default 1\n"
    "  --vcpu-type MODEL     QEMU's -cpu; default EPYC-v4\n"
    "  --vcpu-sig N          the CPU's signature, in place of a model\n"
    "  --guest-features N    SEV_FEATURES; default 0x1\n"
    "  --vmm NAME            qemu (default), ec2 or gce\n"
    "\n"
    "Exit status: 0 computed, 1 the files are refused, 2 wrong usage or an unreadable file.\n"
    "\n"
    "Example:\n"
    "  cc-verify measure --firmware OVMF.fd --kernel bzImage --initrd initrd --vcpus 2\n";

typedef struct {
    const char *tee, *vcpus, *model, *signature, *features, *vmm;
} shape_options;

typedef struct {
    const char *release, *firmware, *kernel, *initrd, *cmdline;
    cc_tee tee;
    uint64_t vcpus;
    cc_snp_cpu cpu;
    bool json, help;
} options;

static bool parse_number(const char *text, const char *option, uint64_t min, uint64_t max,
                         uint64_t *out, cc_error *err) {
    return text == NULL || cc_number_parse(text, option, min, max, out, err);
}

static bool parse_shape(const shape_options *shape, options *opts, cc_error *err) {
    cc_snp_cpu *cpu = &opts->cpu;
    if ((shape->tee != NULL && !cc_tee_parse(shape->tee, &opts->tee, err)) ||
        (shape->vmm != NULL && !cc_snp_vmm_parse(shape->vmm, &cpu->vmm, err)) ||
        (shape->model != NULL && !cc_snp_model_signature(shape->model, &cpu->signature, err))) {
        return false;
    }
    uint64_t signature = cpu->signature;
    if (!parse_number(shape->vcpus, "--vcpus", 1, CC_MEASURE_MAX_VCPUS, &opts->vcpus, err) ||
        !parse_number(shape->signature, "--vcpu-sig", 0, UINT32_MAX, &signature, err) ||
        !parse_number(shape->features, "--guest-features", 0, UINT64_MAX, &cpu->features, err)) {
        return false;
    }
    if (shape->model != NULL && signature != cpu->signature) {
        return CC_FAIL(err, CC_ERR_USAGE, "--vcpu-sig is not the signature of %s", shape->model);
    }
    cpu->signature = (uint32_t)signature;
    return true;
}

static bool check_combination(const shape_options *shape, const options *opts, cc_error *err) {
    bool has_cpu_option = shape->model != NULL || shape->signature != NULL ||
                          shape->features != NULL || shape->vmm != NULL;
    if ((opts->release == NULL) == (opts->firmware == NULL)) {
        return CC_FAIL(err, CC_ERR_USAGE, "give either --firmware or --release; see --help");
    }
    if (opts->release != NULL && (opts->kernel != NULL || has_cpu_option)) {
        return CC_FAIL(err, CC_ERR_USAGE, "--release goes only with --tee, --vcpus and --json");
    }
    if (opts->kernel == NULL && (opts->initrd != NULL || opts->cmdline != NULL)) {
        return CC_FAIL(err, CC_ERR_USAGE, "--initrd and --cmdline are measured only with --kernel");
    }
    if (cc_tee_is_tdx(opts->tee) && has_cpu_option) {
        return CC_FAIL(err, CC_ERR_USAGE, "the CPU and VMM options are for SEV-SNP only");
    }
    return true;
}

static bool parse_options(int argc, char **argv, options *opts, cc_error *err) {
    shape_options shape = {0};
    const cc_cli_option rows[] = {
        {"tee", .text = &shape.tee},
        {"release", .text = &opts->release},
        {"firmware", .text = &opts->firmware},
        {"kernel", .text = &opts->kernel},
        {"initrd", .text = &opts->initrd},
        {"cmdline", .text = &opts->cmdline},
        {"vcpus", .text = &shape.vcpus},
        {"vcpu-type", .text = &shape.model},
        {"vcpu-sig", .text = &shape.signature},
        {"guest-features", .text = &shape.features},
        {"vmm", .text = &shape.vmm},
        {"json", .flag = &opts->json},
        /* The names that a release, and sev-snp-measure, have for some of these. */
        {"initramfs", .text = &opts->initrd},
        {"ovmf", .text = &opts->firmware},
        {"append", .text = &opts->cmdline},
        {"vmm-type", .text = &shape.vmm},
    };
    if (!cc_cli_scan(argc, argv, rows, CC_COUNT(rows), &opts->help, err)) {
        return false;
    }
    if (optind < argc) {
        return CC_FAIL(err, CC_ERR_USAGE, "unexpected argument '%s'; see --help", argv[optind]);
    }
    return opts->help || (parse_shape(&shape, opts, err) && check_combination(&shape, opts, err));
}

static bool read_if_given(const char *path, cc_buffer *out, cc_error *err) {
    return path == NULL || cc_file_read(path, CC_MEASURE_MAX_FILE, out, err);
}

static bool measure_boot(const options *opts, const cc_boot *boot, cc_registers *out,
                         cc_error *err) {
    bool has_kernel = opts->kernel != NULL;
    if (cc_tee_is_tdx(opts->tee)) {
        return has_kernel ? cc_measure(opts->tee, boot, 1, out, err)
                          : cc_tdx_mrtd(boot->firmware, out->measurement, err);
    }
    cc_registers series[CC_MEASURE_MAX_VCPUS];
    if (!cc_snp_launch_digests(boot, has_kernel, &opts->cpu, (uint32_t)opts->vcpus, series, err)) {
        return false;
    }
    *out = series[opts->vcpus - 1];
    return true;
}

static bool measure_files(const options *opts, cc_registers *out, cc_error *err) {
    CC_AUTO(cc_buffer) firmware = {0};
    CC_AUTO(cc_buffer) kernel = {0};
    CC_AUTO(cc_buffer) initrd = {0};
    if (!cc_file_read(opts->firmware, CC_MEASURE_MAX_FIRMWARE, &firmware, err) ||
        !read_if_given(opts->kernel, &kernel, err) || !read_if_given(opts->initrd, &initrd, err)) {
        return false;
    }
    const cc_boot boot = {cc_buffer_bytes(&firmware), cc_buffer_bytes(&kernel),
                          cc_buffer_bytes(&initrd), opts->cmdline != NULL ? opts->cmdline : ""};
    return measure_boot(opts, &boot, out, err);
}

static bool measure_release(const options *opts, cc_registers *out, cc_error *err) {
    CC_AUTO(cc_release) *release = NULL;
    return cc_release_load(opts->release, &release, err) &&
           cc_release_measure(release, opts->tee, (uint32_t)opts->vcpus, out, err);
}

static void print_registers(const options *opts, const cc_registers *registers, bool has_kernel) {
    char hex[3][CC_HEX_SIZE(CC_REGISTER_SIZE)];
    const char *measurement = cc_hex_encode(CC_BYTES_OF(registers->measurement), hex[0]);
    const char *rtmr1 = cc_hex_encode(CC_BYTES_OF(registers->rtmr1), hex[1]);
    const char *rtmr2 = cc_hex_encode(CC_BYTES_OF(registers->rtmr2), hex[2]);
    bool tdx = cc_tee_is_tdx(opts->tee);
    if (opts->json) {
        printf("{\"tee\": \"%s\", \"measurement\": \"%s\"", cc_tee_name(opts->tee), measurement);
        if (tdx && has_kernel) {
            printf(", \"rtmr1\": \"%s\", \"rtmr2\": \"%s\"", rtmr1, rtmr2);
        }
        printf("}\n");
    } else if (tdx && has_kernel) {
        printf("mrtd  %s\nrtmr1 %s\nrtmr2 %s\n", measurement, rtmr1, rtmr2);
    } else {
        printf("%s%s\n", tdx ? "mrtd  " : "", measurement);
    }
}

int cc_cli_measure(int argc, char **argv) {
    cc_error err;
    options opts = {.tee = CC_TEE_SNP, .vcpus = 1, .cpu = CC_SNP_CPU_DEFAULT};
    if (!parse_options(argc, argv, &opts, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (opts.help) {
        fputs(help, stdout);
        return CC_EXIT_OK;
    }
    cc_registers registers = {0};
    if (!(opts.release != NULL ? measure_release : measure_files)(&opts, &registers, &err)) {
        return cc_cli_fail_on_files(&err);
    }
    bool has_kernel = opts.release != NULL || opts.kernel != NULL;
    if (!has_kernel) {
        fputs("cc-verify: warning: no --kernel, so this covers nothing that the firmware boots\n",
              stderr);
    }
    print_registers(&opts, &registers, has_kernel);
    return CC_EXIT_OK;
}
