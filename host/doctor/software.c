/* The checks of QEMU, libvirt and the guest's firmware. */
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "attestation/measure/measure.h"
#include "attestation/measure/tdx_launch.h"
#include "common/io.h"
#include "common/pipe.h"
#include "host/doctor/checks.h"
#include "host/doctor/probe.h"

#define RUN_TIMEOUT_MS 30000
#define OUTPUT_MAX 65536
#define LIBVIRT_LIBRARY "libvirt.so.0"

/* For simulation, the versions of Debian 12. TDX came with QEMU 10.1, but only from 10.2 is the
 * kernel's measurement predictable; libvirt 10.10 knows versioned CPU models, and 11.7 can fix
 * the UUID that the guest sees. */
static const cc_version least_qemu[CC_TEE_COUNT] = {[CC_TEE_SNP] = {9, 1},
                                                    [CC_TEE_TDX] = {10, 2},
                                                    [CC_TEE_SIM] = {7, 2},
                                                    [CC_TEE_SIM_TDX] = {7, 2}};
static const cc_version least_libvirt[CC_TEE_COUNT] = {[CC_TEE_SNP] = {10, 10},
                                                       [CC_TEE_TDX] = {11, 7},
                                                       [CC_TEE_SIM] = {9, 0},
                                                       [CC_TEE_SIM_TDX] = {9, 0}};

static bool capture(char *const *argv, cc_buffer *out, cc_error *err) {
    CC_AUTO_CLOSE int reader = -1;
    CC_AUTO_CLOSE int writer = -1;
    if (!cc_pipe(0, &reader, &writer, err)) {
        return false;
    }
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_adddup2(&actions, writer, STDOUT_FILENO);
    (void)posix_spawn_file_actions_adddup2(&actions, writer, STDERR_FILENO);
    int failure = posix_spawn(&pid, argv[0], &actions, NULL, argv, (char *const[]){NULL});
    (void)posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) {
        errno = failure;
        return CC_FAIL_ERRNO(err, "cannot run it");
    }
    cc_close(&writer);
    bool read = cc_io_read_all(reader, OUTPUT_MAX, cc_deadline_in(RUN_TIMEOUT_MS), out, err);
    (void)kill(pid, SIGKILL);
    (void)waitpid(pid, NULL, 0);
    return read;
}

/* Neither question starts an accelerator. */
static bool ask_qemu(cc_path *program, cc_version *version, cc_buffer *objects, cc_error *err) {
    static const char marker[] = "QEMU emulator version ";
    CC_AUTO(cc_buffer) banner = {0};
    if (!capture((char *[]){program->text, "-version", NULL}, &banner, err) ||
        !capture((char *[]){program->text, "-object", "help", NULL}, objects, err)) {
        return false;
    }
    const char *found = strstr(cc_buffer_text(&banner), marker);
    if (found == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "it gives no version: %s", cc_buffer_text(&banner));
    }
    *version = cc_version_parse(found + strlen(marker));
    return true;
}

void cc_exam_qemu(const cc_exam *exam) {
    bool simulated = cc_tee_is_simulated(exam->tee);
    const char *fix =
        simulated ? "apt-get install qemu-system-x86" : CC_FIX_BACKPORTS "qemu-system-x86";
    cc_path program;
    cc_version version;
    CC_AUTO(cc_buffer) objects = {0};
    cc_error err;
    if (!cc_probe_qemu(exam->root, &program, &err)) {
        cc_exam_add(exam, "qemu", CC_DOCTOR_FAILED, fix, "%.*s", (int)strcspn(err.message, ";"),
                    err.message);
        return;
    }
    if (!ask_qemu(&program, &version, &objects, &err)) {
        cc_exam_add(exam, "qemu", CC_DOCTOR_FAILED, fix, "%s: %s", program.text, err.message);
        return;
    }
    cc_version least = least_qemu[exam->tee];
    bool recent = cc_version_at_least(version, least);
    const char *object = cc_tee_is_tdx(exam->tee) ? "tdx-guest" : "sev-snp-guest";
    if (recent && !simulated && strstr(cc_buffer_text(&objects), object) == NULL) {
        cc_exam_add(exam, "qemu", CC_DOCTOR_FAILED, fix, "QEMU %lu.%lu was built without %s",
                    version.major, version.minor, object);
        return;
    }
    cc_exam_add(exam, "qemu", cc_exam_require(recent), fix, "QEMU %lu.%lu; %s needs %lu.%lu",
                version.major, version.minor, cc_tee_name(exam->tee), least.major, least.minor);
}

/* libvirt 12.9.0 is libvirt.so.0.12009.0. */
static bool find_libvirt(const char *root, cc_version *out) {
    static const char *const folders[] = {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib",
                                          "/usr/local/lib"};
    for (size_t i = 0; i < CC_COUNT(folders); i++) {
        cc_path link;
        cc_path file;
        cc_error ignored;
        if (cc_path_format(&link, &ignored, "%s%s/" LIBVIRT_LIBRARY, root, folders[i]) &&
            realpath(link.text, file.text) != NULL) {
            const char *name = strstr(file.text, LIBVIRT_LIBRARY ".");
            unsigned long number =
                name != NULL ? strtoul(name + sizeof LIBVIRT_LIBRARY, NULL, 10) : 0;
            *out = (cc_version){number / 1000, number % 1000};
            return true;
        }
    }
    return false;
}

void cc_exam_libvirt(const cc_exam *exam) {
    bool wanted = exam->vmm == CC_VMM_LIBVIRT;
    cc_doctor_status lacking = wanted ? CC_DOCTOR_FAILED : CC_DOCTOR_OK;
    const char *note = wanted ? "" : " (only --vmm libvirt needs it)";
    const char *fix = cc_tee_is_simulated(exam->tee) ? "apt-get install libvirt-daemon-system"
                                                     : CC_FIX_BACKPORTS "libvirt-daemon-system";
    cc_version version;
    cc_version least = least_libvirt[exam->tee];
    bool elsewhere = exam->root[0] == '\0' && getenv("LIBVIRT_DEFAULT_URI") != NULL;
    if (!find_libvirt(exam->root, &version)) {
        cc_exam_add(exam, "libvirt", lacking, fix, "not installed%s", note);
    } else if (!cc_version_at_least(version, least)) {
        cc_exam_add(exam, "libvirt", lacking, fix, "libvirt %lu.%lu; %s needs %lu.%lu%s",
                    version.major, version.minor, cc_tee_name(exam->tee), least.major, least.minor,
                    note);
    } else {
        bool listens = elsewhere || cc_exam_exists(exam, "/run/libvirt/libvirt-sock") ||
                       cc_exam_exists(exam, "/run/libvirt/virtqemud-sock");
        cc_exam_add(exam, "libvirt", listens ? CC_DOCTOR_OK : lacking,
                    "systemctl enable --now libvirtd.socket", "libvirt %lu.%lu%s%s", version.major,
                    version.minor, listens ? "" : ", but no daemon listens", listens ? "" : note);
    }
}

static bool measure_firmware(cc_tee tee, cc_bytes firmware, cc_error *err) {
    cc_registers registers;
    cc_bytes any = cc_bytes_of_text("any");
    cc_boot boot = {.firmware = firmware, .kernel = any, .initramfs = any, .cmdline = ""};
    return cc_tee_is_tdx(tee) ? cc_tdx_mrtd(firmware, registers.measurement, err)
                              : cc_measure(tee, &boot, 1, &registers, err);
}

void cc_exam_firmware(const cc_exam *exam, const char *path) {
    CC_AUTO(cc_buffer) firmware = {0};
    cc_error err;
    bool usable = cc_file_read(path, CC_MEASURE_MAX_FIRMWARE, &firmware, &err) &&
                  measure_firmware(exam->tee, cc_buffer_bytes(&firmware), &err);
    cc_exam_add(exam, "firmware", cc_exam_require(usable),
                "build it with kernels/firmware/build-firmware (docs/hardware.md)", "%s",
                usable ? "it has the tables that the TEE needs, and can be measured" : err.message);
}
