/* The contents of a release's manifest.json. No I/O. */
#ifndef CC_ATTESTATION_RELEASE_MANIFEST_H
#define CC_ATTESTATION_RELEASE_MANIFEST_H

#include "attestation/measure/measure.h"
#include "common/json.h"

#define CC_MANIFEST_FILE "manifest.json"
#define CC_MANIFEST_MAX ((size_t)256 << 10)
#define CC_RELEASE_MAX_NAME 64 /* Letters, digits and ._+- */
#define CC_RELEASE_MAX_VCPUS 64
#define CC_RELEASE_DIGEST_SIZE 32

/* A TEE's firmware is CC_RELEASE_FIRMWARE + its cc_tee. */
typedef enum {
    CC_RELEASE_KERNEL,
    CC_RELEASE_KERNEL_SIM,
    CC_RELEASE_INITRAMFS,
    CC_RELEASE_TOOLS, /* A disk whose dm-verity hash is in the initramfs. */
    CC_RELEASE_FIRMWARE,
    CC_RELEASE_ROLE_COUNT = CC_RELEASE_FIRMWARE + CC_TEE_COUNT,
} cc_release_role;

typedef struct {
    uint8_t sha256[CC_RELEASE_DIGEST_SIZE];
    uint64_t size; /* 0 if the release lacks the file. */
} cc_manifest_file;

typedef struct {
    char name[CC_RELEASE_MAX_NAME + 1];
    char cmdline[CC_MEASURE_MAX_CMDLINE + 1];
    json_t *sources; /* An object of strings: what it was built from, and their versions. */
    cc_manifest_file files[CC_RELEASE_ROLE_COUNT];
    cc_registers registers[CC_TEE_COUNT][CC_RELEASE_MAX_VCPUS]; /* [tee][vcpus - 1] */
} cc_manifest;

void cc_manifest_free(cc_manifest *manifest);
CC_DEFINE_DROP(cc_manifest, cc_manifest_free)

/* The name of the file in a release's folder. */
const char *cc_release_role_name(cc_release_role role);
size_t cc_release_role_max_size(cc_release_role role);
bool cc_release_role_is_optional(cc_release_role role);
cc_release_role cc_release_firmware_role(cc_tee tee);
cc_release_role cc_release_kernel_role(cc_tee tee);

bool cc_manifest_has_tee(const cc_manifest *manifest, cc_tee tee);

/* These check the text and copy it. */
CC_MUST_USE bool cc_manifest_set_name(cc_manifest *manifest, const char *name, cc_error *err);
CC_MUST_USE bool cc_manifest_set_cmdline(cc_manifest *manifest, const char *cmdline, cc_error *err);

/* Refuses unknown keys, and measurements that do not go with the files listed. */
CC_MUST_USE bool cc_manifest_parse(cc_bytes text, cc_manifest **out, cc_error *err);

/* Appends the file's text. Equal manifests give equal bytes. */
CC_MUST_USE bool cc_manifest_format(const cc_manifest *manifest, cc_buffer *out, cc_error *err);

/* The lowest vCPU count with which the release gives these registers, or 0 if none does. */
uint32_t cc_manifest_match(const cc_manifest *manifest, cc_tee tee, const cc_registers *found);

#endif
