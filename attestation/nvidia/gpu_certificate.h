/* What NVIDIA's device certificates say about a GPU. */
#ifndef CC_ATTESTATION_NVIDIA_GPU_CERTIFICATE_H
#define CC_ATTESTATION_NVIDIA_GPU_CERTIFICATE_H

#include "attestation/core/x509.h"
#include "attestation/nvidia/gpu_report.h"

#define CC_GPU_CHIP_SIZE 16
#define CC_GPU_UEID_SIZE 64

/* The firmware's certificate has a TCG DICE extension; this finds its contents. */
bool cc_gpu_dice_extension(const cc_cert *cert, cc_bytes *out);

/* The SHA-384 digest of the firmware that such an extension certifies. */
CC_MUST_USE bool cc_gpu_dice_fwid(cc_bytes extension, uint8_t out[CC_GPU_FWID_SIZE], cc_error *err);

/* Reads "GH100" from the name of the CA "NVIDIA GH100 Identity". False for any other product's. */
bool cc_gpu_chip(const cc_cert *product_ca, char out[CC_GPU_CHIP_SIZE]);

/* How NRAS names the GPU: the serial number of its firmware's certificate, in decimal. */
CC_MUST_USE bool cc_gpu_ueid(const cc_cert *leaf, char out[CC_GPU_UEID_SIZE], cc_error *err);

#endif
