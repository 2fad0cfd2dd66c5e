/* A running VM, whichever back end started it. */
#ifndef CC_HOST_LAUNCHER_MACHINE_H
#define CC_HOST_LAUNCHER_MACHINE_H

#include "host/launcher/plan.h"
#include "host/link/link.h"

#define CC_MACHINE_TIMEOUT_MS 300000 /* To start or dump; both touch all of a guest's memory. */

typedef struct cc_machine cc_machine;

typedef struct {
    /* For when `watch` is readable. Says whether the guest has stopped. */
    bool (*has_stopped)(cc_machine *machine);
    /* For when `channel` has ended. Fails unless the guest itself powered off or reset. */
    bool (*check_end)(cc_machine *machine, cc_error *err);
    /* Writes memory as an ELF core to a file that is open as `fd` and has the absolute `path`. */
    bool (*dump)(cc_machine *machine, int fd, const char *path, cc_error *err);
    /* Destroys the VM, waits until it is gone, and frees the object. */
    void (*destroy)(cc_machine *machine);
} cc_machine_ops;

/* The first member of each back end's own structure. */
struct cc_machine {
    const cc_machine_ops *ops;
    int channel; /* A socket: the guest's port. */
    int uart;    /* A socket: the line to the simulated security processor. Or -1. */
    int watch;   /* Or -1. */
    cc_protection_state protections[CC_PROTECTION_COUNT];
};

static inline void cc_machine_free(cc_machine *machine) {
    cc_close(&machine->channel);
    cc_close(&machine->uart);
    machine->ops->destroy(machine);
}
CC_DEFINE_DROP(cc_machine, cc_machine_free)

/* Each returns once the guest runs. `files` are open for reading, by role; an absent root is -1.
 * The VM ends with this process, however that ends. The process must have only one thread. */
CC_MUST_USE bool cc_qemu_start(const cc_plan *plan, const int files[CC_VM_FILE_COUNT],
                               cc_machine **out, cc_error *err);
CC_MUST_USE bool cc_libvirt_start(const cc_plan *plan, const int files[CC_VM_FILE_COUNT],
                                  cc_machine **out, cc_error *err);

#endif
