cc_embed(cc_broker nomad_job.inc ${PROJECT_SOURCE_DIR}/host/deploy/nomad-job.json)
