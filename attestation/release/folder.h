/* Reading and measuring the files in a release's folder. */
#ifndef CC_ATTESTATION_RELEASE_FOLDER_H
#define CC_ATTESTATION_RELEASE_FOLDER_H

#include "attestation/release/manifest.h"

/* Appends the contents of a file that is not empty, and gives its digest and size. */
CC_MUST_USE bool cc_release_folder_read(const char *folder, cc_release_role role,
                                        cc_buffer *contents, cc_manifest_file *file, cc_error *err);

/* The same for a file that must be the one in the manifest. */
CC_MUST_USE bool cc_release_folder_read_listed(const char *folder, const cc_manifest *manifest,
                                               cc_release_role role, cc_buffer *contents,
                                               cc_error *err);

/* cc_measure_series() on one TEE's files, read in that way. */
CC_MUST_USE bool cc_release_folder_measure(const char *folder, const cc_manifest *manifest,
                                           cc_tee tee, cc_registers out[CC_RELEASE_MAX_VCPUS],
                                           cc_error *err);

#endif
