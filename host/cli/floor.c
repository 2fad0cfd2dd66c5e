#include "host/cli/floor.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/handoff.h"
#include "common/io.h"
#include "common/spawn.h"
#include "host/doctor/probe.h"
#include "host/link/vm.h"

#define BOOT_TIMEOUT_MS 120000

static bool time_first_byte(char *const *argv, int64_t *elapsed_ns, cc_error *err) {
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    pid_t pid = 0;
    int64_t start_ns = cc_monotonic_ns();
    if (!cc_socket_pair(SOCK_STREAM, &ours, &theirs, err) ||
        !cc_spawn_detached(argv, environ, "/", (int[]){theirs, STDERR_FILENO, STDERR_FILENO}, &pid,
                           err)) {
        return false;
    }
    cc_close(&theirs);
    uint8_t byte = 0;
    bool answered = cc_io_read_exact(ours, &byte, 1, cc_deadline_in(BOOT_TIMEOUT_MS), err);
    *elapsed_ns = cc_monotonic_ns() - start_ns;
    (void)kill(pid, SIGKILL);
    (void)waitpid(pid, NULL, 0);
    return answered || CC_FAIL_CONTEXT(err, "the floor guest");
}

bool cc_floor_boot(const cc_floor *floor, int64_t *elapsed_ns, cc_error *err) {
    CC_AUTO(cc_release) *release = NULL;
    cc_release_guest guest;
    cc_path qemu;
    cc_path initramfs;
    if (!cc_release_load(floor->release_folder, &release, err) ||
        !cc_release_guest_for(release, floor->tee, &guest, err) || !cc_probe_qemu("", &qemu, err) ||
        !cc_path_beside_program("../share/cc-sandbox/floor-initramfs", &initramfs, err)) {
        return false;
    }
    char cpus[24];
    char memory[24];
    (void)snprintf(cpus, sizeof cpus, "%lld", floor->cpus);
    (void)snprintf(memory, sizeof memory, "%lldM", floor->memory_mib);
    bool kvm = strcmp(floor->accel, "kvm") == 0;
    /* clang-format off */
    char *argv[] = {
        qemu.text, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
        "-machine", "q35,smm=off,vmport=off,sata=off,smbus=off",
        "-accel", kvm ? "kvm" : "tcg", "-cpu", kvm ? "host" : CC_TCG_CPU, "-smp", cpus, "-m", memory,
        "-kernel", guest.kernel.path.text, "-initrd", initramfs.text,
        "-append", strdupa(guest.cmdline),
        "-chardev", "socket,id=channel,fd=0",
        "-device", "virtio-serial-pci,max_ports=2,disable-legacy=on",
        "-device", "virtserialport,nr=1,chardev=channel", NULL};
    /* clang-format on */
    return time_first_byte(argv, elapsed_ns, err);
}
