# What a broker's Nomad token needs. See docs/fleet.md.

namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job"]
}

# To list hosts, and to stop placing on one that is being drained.
node {
  policy = "write"
}
