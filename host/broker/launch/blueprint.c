#include "host/broker/launch/blueprint.h"

#include <string.h>

#include "host/broker/guest/scratch.h"

#define IMAGE_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"
#define IMAGE_FORMAT 1

static void use_file(cc_blueprint *blueprint, cc_vm_role role, const cc_release_file *file) {
    blueprint->paths[role] = file->path;
    blueprint->vm.files[role].size = file->size;
    memcpy(blueprint->vm.files[role].sha256, file->sha256, sizeof file->sha256);
}

static bool use_release(cc_blueprint *blueprint, const cc_broker *broker, const cc_spec *spec,
                        cc_error *err) {
    cc_release_guest guest;
    if (!cc_releases_open(broker->state.database, spec->release, &blueprint->trusted, err) ||
        !cc_release_guest_for(blueprint->trusted.release, spec->tee, &guest, err)) {
        return false;
    }
    use_file(blueprint, CC_VM_FIRMWARE, &guest.firmware);
    use_file(blueprint, CC_VM_KERNEL, &guest.kernel);
    use_file(blueprint, CC_VM_INITRAMFS, &guest.initramfs);
    use_file(blueprint, CC_VM_TOOLS, &guest.tools);
    _Static_assert(CC_MEASURE_MAX_CMDLINE < CC_VM_CMDLINE_SIZE, "a release's command line fits");
    (void)snprintf(blueprint->vm.cmdline, sizeof blueprint->vm.cmdline, "%s", guest.cmdline);
    return true;
}

static bool read_verity(cc_blueprint *blueprint, const char *path, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    int version = 0;
    if (!cc_file_read(path, 4096, &text, err) ||
        !cc_json_parse(cc_buffer_bytes(&text), path, &blueprint->root, err) ||
        !cc_json_unpack(blueprint->root, path, err, "{s:i}", "version", &version)) {
        return false;
    }
    (void)json_object_del(blueprint->root, "version");
    return version == IMAGE_FORMAT ||
           CC_FAIL(err, CC_ERR_MALFORMED, "%s has format %d, not %d", path, version, IMAGE_FORMAT);
}

static bool use_image(cc_blueprint *blueprint, const char *name, cc_error *err) {
    cc_path folder;
    cc_path description;
    cc_path *disk = &blueprint->paths[CC_VM_ROOT];
    if (!cc_path_beside_program("../share/cc-sandbox/images", &folder, err) ||
        !cc_path_format(&description, err, "%s/%s.json", folder.text, name) ||
        !cc_path_format(disk, err, "%s/%s.img", folder.text, name)) {
        return false;
    }
    if (strspn(name, IMAGE_NAME_CHARACTERS) != strlen(name) || access(disk->text, F_OK) != 0) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "there is no image \"%.64s\": `make guest` builds the one named busybox",
                       name);
    }
    return read_verity(blueprint, description.text, err) &&
           cc_vm_file_describe(disk->text, &blueprint->vm.files[CC_VM_ROOT], err);
}

static bool use_scratch(cc_blueprint *blueprint, uint32_t asked_mib, cc_error *err) {
    cc_vm *vm = &blueprint->vm;
    CC_AUTO(json_t) *scratch = NULL;
    return cc_scratch_size(vm->memory_mib, asked_mib, &vm->scratch_mib, err) &&
           cc_scratch_describe(vm->memory_mib, vm->scratch_mib, &scratch, err) &&
           cc_json_pack(&blueprint->disks, err, "{s:O, s:O}", "root", blueprint->root, "scratch",
                        scratch);
}

bool cc_blueprint_make(cc_blueprint *blueprint, const cc_broker *broker, const cc_spec *spec,
                       cc_error *err) {
    blueprint->vm = (cc_vm){.tee = spec->tee,
                            .accel = spec->accel,
                            .vmm = spec->vmm,
                            .cpus = spec->cpus,
                            .memory_mib = spec->memory_mib};
    size_t size = cc_tee_host_data_size(spec->tee);
    if (!use_release(blueprint, broker, spec, err) || !use_image(blueprint, spec->image, err) ||
        !use_scratch(blueprint, 0, err) ||
        !cc_random(blueprint->launch_id, sizeof blueprint->launch_id, err) ||
        !cc_binding_of_launch(&broker->ca, blueprint->launch_id, size, blueprint->vm.host_data,
                              err)) {
        return false;
    }
    (void)cc_hex_encode((cc_bytes){blueprint->vm.host_data, size}, blueprint->host_data_hex);
    return cc_vm_check(&blueprint->vm, err);
}

void cc_blueprint_drop(cc_blueprint *blueprint) {
    cc_trusted_release_drop(&blueprint->trusted);
    json_decref(CC_MOVE(blueprint->root));
    json_decref(CC_MOVE(blueprint->disks));
}
