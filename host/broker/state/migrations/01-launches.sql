CREATE TABLE keys (name TEXT PRIMARY KEY, sealed TEXT NOT NULL) STRICT;
CREATE TABLE secrets (name TEXT PRIMARY KEY, mode TEXT NOT NULL, hosts TEXT NOT NULL,
    sealed TEXT NOT NULL, version INTEGER NOT NULL, created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL) STRICT;
CREATE TABLE launches (host_data TEXT PRIMARY KEY, created_at INTEGER NOT NULL,
    guest_key TEXT) STRICT;
CREATE INDEX launches_by_age ON launches (created_at);
CREATE TABLE releases (serial INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    folder TEXT NOT NULL, manifest_sha256 TEXT NOT NULL, retired INTEGER NOT NULL) STRICT;
CREATE TABLE enrolments (manifest_sha256 TEXT NOT NULL, shape TEXT NOT NULL,
    rtmr0 TEXT NOT NULL, PRIMARY KEY (manifest_sha256, shape, rtmr0)) STRICT;
