/* The checks of the machine and its kernel. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "host/doctor/checks.h"
#include "host/doctor/probe.h"

#define KERNEL_CONFIG_MAX ((size_t)4 << 20)
#define AMD_FAMILY_ZEN3 0x19
#define INTEL_MODEL_SAPPHIRE_RAPIDS 143
#define INTEL_MODEL_EMERALD_RAPIDS 207

/* The first processor of /proc/cpuinfo. */
typedef struct {
    char vendor[32];
    char name[96];
    char flags[8192]; /* With a space before and after each. */
    unsigned long family;
    unsigned long model;
} processor;

typedef struct {
    const char *name;
    const char *parameter; /* KVM sets it to Y only once everything beneath it works. */
    cc_version kernel;
    const char *kernel_option;
    const char *kernel_fix;
    const char *cpu_fix;
    const char *bios_flags[3];
    const char *bios_fix;
    const char *kvm_fix;
} requirements;

static const requirements snp = {
    .name = "SEV-SNP",
    .parameter = "/sys/module/kvm_amd/parameters/sev_snp",
    .kernel = {6, 11},
    .kernel_option = "CONFIG_KVM_AMD_SEV=y",
    .kernel_fix = CC_FIX_BACKPORTS "linux-image-amd64, and reboot",
    .cpu_fix = "use an AMD EPYC of the 7003 series (Milan) or later",
    .bios_flags = {"svm", "sev", "sev_snp"},
    .bios_fix = "in the BIOS enable SVM, SMEE, IOMMU, SEV-SNP Support and SNP Memory (RMP Table) "
                "Coverage, and set the SEV-ES ASID Space Limit above 1; do not boot with iommu=pt",
    .kvm_fix = "load kvm_amd with sev_snp=1; if it stays off, `dmesg | grep -i -e sev -e ccp` says "
               "why, most often SEV firmware older than 1.51 (install amd64-microcode)",
};

static const requirements tdx = {
    .name = "TDX",
    .parameter = "/sys/module/kvm_intel/parameters/tdx",
    .kernel = {6, 16},
    .kernel_option = "CONFIG_KVM_INTEL_TDX=y",
    .kernel_fix = "build the kernel of trixie-backports with CONFIG_INTEL_TDX_HOST, which Debian "
                  "leaves off (docs/hardware.md), and reboot",
    .cpu_fix = "use an Intel Xeon Scalable of the 5th generation or later, or one of the 4th that "
               "has TDX",
    .bios_flags = {"vmx", "tme", "tdx_host_platform"},
    .bios_fix = "in the BIOS enable VMX, TME, TME-MT, TDX, the SEAM loader and SGX, set the "
                "TME-MT/TDX key split above 0, and fill slot 0 of every memory channel",
    .kvm_fix = "boot with kvm_intel.tdx=1 nohibernate; if it stays off, `dmesg | grep -i tdx` says "
               "why",
};

/* Lines are "key<tabs>: value". */
static void read_field(const char *text, const char *key, char *out, size_t size) {
    size_t len = strlen(key);
    out[0] = '\0';
    for (const char *line = text; *line != '\0' && *line != '\n';) {
        size_t end = strcspn(line, "\n");
        if (strncmp(line, key, len) == 0 && line[len + strspn(line + len, "\t")] == ':') {
            size_t start = strcspn(line, ":") + 1;
            start += line[start] == ' ';
            (void)snprintf(out, size, "%.*s", (int)(end - start), line + start);
            return;
        }
        line += end + (line[end] == '\n');
    }
}

static processor read_processor(const char *root) {
    processor cpu = {.flags = " "};
    CC_AUTO(cc_buffer) file = {0};
    const char *text = cc_probe_read(root, "/proc/cpuinfo", &file) ? cc_buffer_text(&file) : "";
    char number[16];
    read_field(text, "vendor_id", cpu.vendor, sizeof cpu.vendor);
    read_field(text, "model name", cpu.name, sizeof cpu.name);
    read_field(text, "flags", cpu.flags + 1, sizeof cpu.flags - 2);
    cpu.flags[strlen(cpu.flags)] = ' ';
    read_field(text, "cpu family", number, sizeof number);
    cpu.family = strtoul(number, NULL, 10);
    read_field(text, "model", number, sizeof number);
    cpu.model = strtoul(number, NULL, 10);
    return cpu;
}

static bool has_flag(const processor *cpu, const char *flag) {
    char word[40];
    (void)snprintf(word, sizeof word, " %s ", flag);
    return strstr(cpu->flags, word) != NULL;
}

static bool is_intel(const processor *cpu) {
    return strcmp(cpu->vendor, "GenuineIntel") == 0;
}

cc_tee cc_exam_vendor_tee(const char *root) {
    processor cpu = read_processor(root);
    return is_intel(&cpu) ? CC_TEE_TDX : CC_TEE_SNP;
}

static const char *find_confidential_guest(const cc_exam *exam, const processor *cpu) {
    if (has_flag(cpu, "tdx_guest") || cc_exam_exists(exam, "/dev/tdx_guest")) {
        return tdx.name;
    }
    bool is_snp = cc_exam_exists(exam, "/dev/sev-guest") ||
                  cc_exam_exists(exam, "/sys/devices/system/cpu/sev/vmpl");
    return is_snp ? snp.name : NULL;
}

static bool check_machine(const cc_exam *exam, const processor *cpu, bool enabled) {
    const char *guest = find_confidential_guest(exam, cpu);
    if (guest != NULL) {
        cc_exam_add(exam, "machine", CC_DOCTOR_FAILED,
                    "rent a bare-metal server and reach it with --via 'ssh HOST'. What works here: "
                    "cc-attest collects this VM's own evidence, cc-verify checks it, the broker "
                    "runs, and --tee sim simulates",
                    "this is itself a confidential VM (%s), which cannot launch others: launching "
                    "needs bare metal",
                    guest);
        return false;
    }
    bool is_vm = has_flag(cpu, "hypervisor");
    cc_exam_add(exam, "machine", cc_exam_require(!is_vm || enabled),
                "use a bare-metal EPYC or Xeon server, here or with --via 'ssh HOST'; in a cloud's "
                "confidential VM, cc-attest and cc-verify still work",
                "%s",
                !is_vm    ? "bare metal"
                : enabled ? "a virtual machine whose hypervisor passes the TEE through"
                          : "this is a virtual machine, and launching needs bare metal");
    return !is_vm || enabled;
}

/* The kernel hides the TEE's flags when the BIOS has it off, so this goes by the model. */
static bool is_capable(cc_tee tee, const processor *cpu) {
    if (tee == CC_TEE_SNP) {
        return strstr(cpu->name, "EPYC") != NULL && cpu->family >= AMD_FAMILY_ZEN3;
    }
    /* Granite Rapids, its D variant, Sierra Forest and Clearwater Forest (asm/intel-family.h). */
    bool xeon6 = (cpu->model >= 173 && cpu->model <= 175) || cpu->model == 221;
    return is_intel(cpu) &&
           (has_flag(cpu, "tdx_host_platform") ||
            (cpu->family == 6 && (cpu->model == INTEL_MODEL_SAPPHIRE_RAPIDS ||
                                  cpu->model == INTEL_MODEL_EMERALD_RAPIDS || xeon6)));
}

/* False if the kernel's configuration is not at hand. */
static bool is_built_without(const cc_exam *exam, const char *release, const char *option) {
    cc_path path;
    CC_AUTO(cc_buffer) config = {0};
    cc_error ignored;
    return cc_path_format(&path, &ignored, "%s/boot/config-%s", exam->root, release) &&
           cc_file_read(path.text, KERNEL_CONFIG_MAX, &config, &ignored) &&
           strstr(cc_buffer_text(&config), option) == NULL;
}

static bool check_kernel(const cc_exam *exam, const requirements *needs, bool enabled) {
    CC_AUTO(cc_buffer) file = {0};
    char release[80] = "of unknown version";
    if (cc_probe_read(exam->root, "/proc/sys/kernel/osrelease", &file)) {
        const char *text = cc_buffer_text(&file);
        (void)snprintf(release, sizeof release, "%.*s", (int)strcspn(text, "\n"), text);
    }
    bool recent = enabled || cc_version_at_least(cc_version_parse(release), needs->kernel);
    if (recent && !enabled && is_built_without(exam, release, needs->kernel_option)) {
        cc_exam_add(exam, "kernel", CC_DOCTOR_FAILED, needs->kernel_fix,
                    "Linux %s was built without %s", release, needs->kernel_option);
        return false;
    }
    cc_exam_add(exam, "kernel", cc_exam_require(recent), needs->kernel_fix,
                "Linux %s; %s needs %lu.%lu", release, needs->name, needs->kernel.major,
                needs->kernel.minor);
    return recent;
}

static bool check_bios(const cc_exam *exam, const requirements *needs, const processor *cpu,
                       bool enabled) {
    for (size_t i = 0; !enabled && i < CC_COUNT(needs->bios_flags); i++) {
        if (!has_flag(cpu, needs->bios_flags[i])) {
            cc_exam_add(exam, "bios", CC_DOCTOR_FAILED, needs->bios_fix,
                        "%s is off: the CPU flag %s is missing", needs->name, needs->bios_flags[i]);
            return false;
        }
    }
    cc_exam_add(exam, "bios", CC_DOCTOR_OK, "", "%s is on", needs->name);
    return true;
}

/* libvirt's QEMU has rights of its own. */
static void check_device(const cc_exam *exam, const char *name, const char *path,
                         const char *missing_fix, const char *denied_fix) {
    if (!cc_exam_exists(exam, path)) {
        cc_exam_add(exam, name, CC_DOCTOR_FAILED, missing_fix, "%s is missing", path);
        return;
    }
    bool usable = exam->vmm == CC_VMM_LIBVIRT || cc_probe_usable(exam->root, path);
    cc_exam_add(exam, name, cc_exam_require(usable), denied_fix, "%s is %s", path,
                usable ? "there" : "closed to this user");
}

static void check_kvm(const cc_exam *exam, const requirements *needs, bool enabled) {
    if (!enabled) {
        cc_exam_add(exam, "kvm", CC_DOCTOR_FAILED, needs->kvm_fix, "KVM has %s off: %s is not Y",
                    needs->name, needs->parameter);
        return;
    }
    check_device(exam, "kvm", CC_KVM_DEVICE, "in a container, pass the device in",
                 "add this user to the group kvm, and log in again");
}

static void check_attestation(const cc_exam *exam, const processor *cpu) {
    if (exam->tee == CC_TEE_SNP) {
        check_device(exam, "security-processor", CC_SEV_DEVICE,
                     "modprobe ccp; if that is not enough, `dmesg | grep ccp` says why",
                     "put KERNEL==\"sev\", GROUP=\"kvm\", MODE=\"0660\" in "
                     "/etc/udev/rules.d/71-sev.rules, and run udevadm trigger");
    } else if (!has_flag(cpu, "sgx") && !cc_exam_exists(exam, CC_QUOTE_SOCKET)) {
        cc_exam_add(exam, "quote-service", CC_DOCTOR_FAILED, "enable SGX in the BIOS",
                    "SGX is off, and quotes are signed in an SGX enclave");
    } else {
        check_device(exam, "quote-service", CC_QUOTE_SOCKET,
                     "install Intel's tdx-qgs, remove the line `port` from /etc/qgs.conf, and "
                     "restart qgsd (docs/hardware.md)",
                     "make the socket writable by a group of this user's (docs/hardware.md)");
    }
}

bool cc_exam_platform(const cc_exam *exam) {
    const requirements *needs = exam->tee == CC_TEE_TDX ? &tdx : &snp;
    processor cpu = read_processor(exam->root);
    /* When KVM offers the TEE, that outweighs what a model or version number suggests. */
    bool enabled = cc_exam_is_on(exam, needs->parameter);
    if (!check_machine(exam, &cpu, enabled)) {
        return false;
    }
    bool capable = enabled || is_capable(exam->tee, &cpu);
    cc_exam_add(exam, "cpu", cc_exam_require(capable), needs->cpu_fix, "%s %s %s",
                cpu.name[0] != '\0' ? cpu.name : "this processor", capable ? "has" : "lacks",
                needs->name);
    /* Each of these is known only once the one before it holds. */
    if (capable && check_kernel(exam, needs, enabled) && check_bios(exam, needs, &cpu, enabled)) {
        check_kvm(exam, needs, enabled);
        check_attestation(exam, &cpu);
    }
    return capable;
}

void cc_exam_accelerator(const cc_exam *exam) {
    cc_accel setting = CC_ACCEL_AUTO;
    cc_error err;
    if (exam->root[0] == '\0' && !cc_probe_accel_setting(&setting, &err)) {
        cc_exam_add(exam, "accelerator", CC_DOCTOR_FAILED, "correct or unset CC_ACCEL", "%s",
                    err.message);
    } else if (setting == CC_ACCEL_TCG) {
        cc_exam_add(exam, "accelerator",
                    cc_tee_is_simulated(exam->tee) ? CC_DOCTOR_OK : CC_DOCTOR_FAILED,
                    "unset CC_ACCEL: a hardware TEE needs KVM", "tcg, as CC_ACCEL asks");
    } else if (cc_tee_is_simulated(exam->tee)) {
        bool kvm = cc_probe_usable(exam->root, CC_KVM_DEVICE);
        cc_doctor_status lacking = setting == CC_ACCEL_KVM ? CC_DOCTOR_FAILED : CC_DOCTOR_WARNING;
        cc_exam_add(exam, "accelerator", kvm ? CC_DOCTOR_OK : lacking,
                    "enable virtualisation in the BIOS, and add this user to the group kvm", "%s",
                    kvm ? "kvm" : "only tcg, which is slow: this user cannot use " CC_KVM_DEVICE);
    }
}

void cc_exam_key_slots(const cc_exam *exam) {
    cc_key_slots slots;
    if (!cc_probe_key_slots(exam->root, exam->tee, &slots)) {
        cc_exam_add(exam, "key-slots", CC_DOCTOR_WARNING,
                    "with the TEE on, CONFIG_CGROUP_MISC and cgroup v2, the kernel counts them",
                    "not counted, so a full host shows only when a launch fails");
        return;
    }
    uint64_t free_slots = slots.used < slots.capacity ? slots.capacity - slots.used : 0;
    cc_exam_add(exam, "key-slots", cc_exam_require(free_slots > 0), cc_key_slots_fix(exam->tee),
                "%" PRIu64 " of %" PRIu64 " are free", free_slots, slots.capacity);
}
