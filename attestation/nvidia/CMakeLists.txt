target_sources(ccverify PRIVATE
    gpu.c gpu_certificate.c gpu_device.c gpu_evidence.c gpu_report.c
    nras.c nras_answer.c nras_request.c nras_result.c nras_trust.c)
