# What a Nomad client needs to run cc-sandbox's VMs, beside its addresses and TLS settings.
# Launchers get the agent's environment: its PATH must have cc-launch and QEMU, and XDG_CACHE_HOME or
# HOME says where they keep images and scratch disks. See docs/fleet.md.

client {
  enabled = true

  meta {
    # What this host launches, with commas between: snp, tdx, sim, sim-tdx.
    cc_tees = "snp"
  }

  # Each VM holds one port of this range, on which nothing listens. So the range's size is the number
  # of key slots that Nomad hands out: make it the total that `cc-launch --doctor` gives. This is 500.
  min_dynamic_port = 20000
  max_dynamic_port = 20499
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
