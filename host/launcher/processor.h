/* The simulated security processor of one VM: it issues evidence, in the real formats and under a
 * development root, for the files and command line that it is given. It needs no running VM. */
#ifndef CC_HOST_LAUNCHER_PROCESSOR_H
#define CC_HOST_LAUNCHER_PROCESSOR_H

#include "host/link/link.h"

#define CC_PROCESSOR_REPORT_DATA_SIZE 64

/* Immutable once made. */
typedef struct cc_processor cc_processor;

/* Measures the firmware, kernel and initramfs that are open as `files`, by role. The development
 * keys are kept in the user's cache, and made on first use. */
CC_MUST_USE bool cc_processor_new(const cc_vm *vm, const int files[CC_VM_FILE_COUNT],
                                  cc_processor **out, cc_error *err);

/* For another SNP guest of the same files and shape. It must not outlive `first`. */
CC_MUST_USE bool cc_processor_sibling(const cc_processor *first, const cc_vm *vm,
                                      cc_processor **out, cc_error *err);
void cc_processor_free(cc_processor *processor);
CC_DEFINE_DROP(cc_processor, cc_processor_free)

/* Fills in the development root and the collateral. */
CC_MUST_USE bool cc_processor_endorse(const cc_processor *processor, cc_link_started *started,
                                      cc_error *err);

/* Each appends to `out`, and fails with CC_ERR_USAGE if it belongs to the other TEE. */

/* The 1184 bytes of the report, then the certificate table if the simulation has one. */
CC_MUST_USE bool cc_processor_snp_report(const cc_processor *processor,
                                         const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE],
                                         uint32_t vmpl, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_processor_td_report(const cc_processor *processor,
                                        const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE],
                                        cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_processor_td_quote(const cc_processor *processor,
                                       const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE],
                                       cc_buffer *out, cc_error *err);

#endif
