#include "host/launcher/domain_xml.h"

#include <inttypes.h>
#include <string.h>

#include "attestation/tdx/tdx_body.h"
#include "host/doctor/probe.h"

/* Firmware may measure the SMBIOS tables into RTMR0, so the UUID that a TDX guest sees is fixed. */
#define TDX_GUEST_UUID "63632d73-616e-4462-af78-000000000001"

/* The strings are escaped. */
typedef struct {
    const cc_plan *plan;
    bool hardware;
    bool system;
    cc_buffer name, folder, emulator, cmdline;
    cc_buffer *out;
} writer;

static void writer_drop(writer *self) {
    cc_buffer_drop(&self->name);
    cc_buffer_drop(&self->folder);
    cc_buffer_drop(&self->emulator);
    cc_buffer_drop(&self->cmdline);
}

static bool escape(const char *text, cc_buffer *out, cc_error *err) {
    for (; text != NULL && *text != '\0'; text++) {
        bool special = strchr("<>&'\"\t\n\r", *text) != NULL;
        if (!cc_buffer_printf(out, err, special ? "&#%d;" : "%c", *text)) {
            return false;
        }
    }
    return true;
}

static bool write_resources(const writer *self, cc_error *err) {
    const cc_vm *vm = &self->plan->vm;
    return cc_buffer_printf(self->out, err,
                            "  <name>%s</name>\n"
                            "%s"
                            "  <memory unit='MiB' dumpCore='off'>%" PRIu32 "</memory>\n"
                            "  <vcpu>%" PRIu32 "</vcpu>\n"
                            "%s",
                            cc_buffer_text(&self->name),
                            vm->tee == CC_TEE_TDX ? "  <hwuuid>" TDX_GUEST_UUID "</hwuuid>\n" : "",
                            vm->memory_mib, vm->cpus,
                            self->hardware ? "  <memoryBacking><source type='memfd'/>"
                                             "<access mode='shared'/></memoryBacking>\n"
                                           : "");
}

/* A loader of type rom becomes -bios; KVM cannot give a confidential guest flash. */
static bool write_boot(const writer *self, cc_error *err) {
    const char *folder = cc_buffer_text(&self->folder);
    return cc_buffer_printf(self->out, err,
                            "  <os>\n    <type arch='x86_64' machine='q35'>hvm</type>\n") &&
           (!self->hardware ||
            cc_buffer_printf(self->out, err,
                             "    <loader type='rom' stateless='yes'>%s/%s</loader>\n", folder,
                             cc_vm_role_name(CC_VM_FIRMWARE))) &&
           cc_buffer_printf(self->out, err,
                            "    <kernel>%s/%s</kernel>\n"
                            "    <initrd>%s/%s</initrd>\n"
                            "    <cmdline>%s</cmdline>\n"
                            "  </os>\n",
                            folder, cc_vm_role_name(CC_VM_KERNEL), folder,
                            cc_vm_role_name(CC_VM_INITRAMFS), cc_buffer_text(&self->cmdline));
}

static bool write_platform(const writer *self, cc_error *err) {
    const cc_vm *vm = &self->plan->vm;
    const char *cpu =
        vm->tee == CC_TEE_SNP       ? "<cpu mode='custom' match='exact' check='none'>"
                                      "<model fallback='forbid'>" CC_SNP_CPU_MODEL "</model></cpu>"
        : vm->accel == CC_ACCEL_KVM ? "<cpu mode='host-passthrough'/>"
                                    : "<cpu mode='maximum'><feature policy='disable' name='erms'/>"
                                      "<feature policy='disable' name='fsrm'/></cpu>";
    return cc_buffer_printf(self->out, err,
                            "  <features><acpi/><smm state='off'/><vmport state='off'/>%s"
                            "</features>\n"
                            "  %s\n"
                            "  <on_poweroff>destroy</on_poweroff>\n"
                            "  <on_reboot>destroy</on_reboot>\n"
                            "  <on_crash>destroy</on_crash>\n",
                            vm->tee == CC_TEE_TDX ? "<ioapic driver='qemu'/>" : "", cpu);
}

/* An image may be a hard link into the cache, so libvirt must leave its owner alone. */
static bool write_disk(const writer *self, const char *name, int slot, const char *iommu,
                       cc_error *err) {
    bool image = slot != CC_SCRATCH_SLOT;
    const char *label = image && self->system ? "<seclabel model='dac' relabel='no'/>" : "";
    return cc_buffer_printf(self->out, err,
                            "    <disk type='file' device='disk' model='virtio-non-transitional'>\n"
                            "      <driver name='qemu' type='raw'%s%s/>\n"
                            "      <source file='%s/%s'>%s</source>\n"
                            "      <target dev='vd%c' bus='virtio'/>\n"
                            "%s"
                            "      <address type='pci' bus='0' slot='%d'/>\n"
                            "    </disk>\n",
                            image ? "" : " cache='unsafe' error_policy='report'", iommu,
                            cc_buffer_text(&self->folder), name, label, 'a' + slot - CC_ROOT_SLOT,
                            image ? "      <readonly/>\n" : "", slot);
}

static bool write_disks(const writer *self, const char *iommu, cc_error *err) {
    const cc_plan *plan = self->plan;
    return (!cc_plan_boots(plan, CC_VM_ROOT) ||
            write_disk(self, cc_vm_role_name(CC_VM_ROOT), CC_ROOT_SLOT, iommu, err)) &&
           (plan->vm.scratch_mib == 0 ||
            write_disk(self, CC_DOMAIN_SCRATCH, CC_SCRATCH_SLOT, iommu, err)) &&
           (!cc_plan_boots(plan, CC_VM_TOOLS) ||
            write_disk(self, cc_vm_role_name(CC_VM_TOOLS), CC_TOOLS_SLOT, iommu, err));
}

static bool write_port(const writer *self, const char *iommu, cc_error *err) {
    return cc_buffer_printf(
        self->out, err,
        "    <controller type='virtio-serial' index='0' model='virtio-non-transitional' "
        "ports='2'>\n"
        "      <driver%s/>\n"
        "      <address type='pci' bus='0' slot='%d'/>\n"
        "    </controller>\n"
        "    <channel type='unix'>\n"
        "      <source mode='connect' path='%s/" CC_DOMAIN_CHANNEL "'/>\n"
        "      <target type='virtio' name='" CC_PORT_NAME "'/>\n"
        "      <address type='virtio-serial' controller='0' bus='0' port='1'/>\n"
        "    </channel>\n",
        iommu, CC_SERIAL_SLOT, cc_buffer_text(&self->folder));
}

static bool write_uart(const writer *self, cc_error *err) {
    return cc_buffer_printf(self->out, err,
                            "    <serial type='unix'>\n"
                            "      <source mode='connect' path='%s/" CC_DOMAIN_UART "'/>\n"
                            "      <target type='isa-serial' port='1'/>\n"
                            "    </serial>\n",
                            cc_buffer_text(&self->folder));
}

static bool write_devices(const writer *self, cc_error *err) {
    const char *iommu = self->hardware ? " iommu='on'" : "";
    return cc_buffer_printf(self->out, err, "  <devices>\n") &&
           (self->emulator.len == 0 ||
            cc_buffer_printf(self->out, err, "    <emulator>%s</emulator>\n",
                             cc_buffer_text(&self->emulator))) &&
           write_disks(self, iommu, err) && write_port(self, iommu, err) &&
           (self->hardware || write_uart(self, err)) &&
           cc_buffer_printf(self->out, err,
                            "    <controller type='usb' model='none'/>\n"
                            "    <memballoon model='none'/>\n"
                            "  </devices>\n");
}

static bool write_launch_security(const writer *self, cc_error *err) {
    const cc_plan *plan = self->plan;
    CC_AUTO(cc_buffer) host_data = {0};
    if (!cc_plan_host_data(plan, &host_data, err)) {
        return false;
    }
    if (plan->vm.tee == CC_TEE_TDX) {
        return cc_buffer_printf(self->out, err,
                                "  <launchSecurity type='tdx'>\n"
                                "    <policy>%#" PRIx64 "</policy>\n"
                                "    <mrConfigId>%s</mrConfigId>\n"
                                "    <quoteGenerationService path='" CC_QUOTE_SOCKET "'/>\n"
                                "  </launchSecurity>\n",
                                CC_TDX_ATTRIBUTE_SEPT_VE_DISABLE, cc_buffer_text(&host_data));
    }
    return cc_buffer_printf(self->out, err,
                            "  <launchSecurity type='sev-snp' kernelHashes='yes'>\n"
                            "    <cbitpos>%u</cbitpos>\n"
                            "    <reducedPhysBits>1</reducedPhysBits>\n"
                            "    <policy>%#" PRIx64 "</policy>\n"
                            "    <hostData>%s</hostData>\n"
                            "  </launchSecurity>\n",
                            plan->c_bit, cc_plan_snp_policy(&plan->vm), cc_buffer_text(&host_data));
}

bool cc_domain_xml(const cc_plan *plan, const cc_domain_site *site, cc_buffer *out, cc_error *err) {
    CC_AUTO(writer) self = {.plan = plan,
                            .hardware = !cc_tee_is_simulated(plan->vm.tee),
                            .system = site->system,
                            .out = out};
    return escape(site->name, &self.name, err) && escape(site->folder, &self.folder, err) &&
           escape(site->emulator, &self.emulator, err) &&
           escape(plan->vm.cmdline, &self.cmdline, err) &&
           cc_buffer_printf(out, err, "<domain type='%s'>\n",
                            plan->vm.accel == CC_ACCEL_KVM ? "kvm" : "qemu") &&
           write_resources(&self, err) && write_boot(&self, err) && write_platform(&self, err) &&
           write_devices(&self, err) && (!self.hardware || write_launch_security(&self, err)) &&
           cc_buffer_printf(out, err, "</domain>\n");
}
