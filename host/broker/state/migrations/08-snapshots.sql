-- A lineage has a key for as long as it has a snapshot that is not retired.
CREATE TABLE lineages (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL
) STRICT;

-- state goes from 'saving' to 'whole', and from either to 'retired'. The collector removes a retired
-- one when no save of its lineage is left whose serial is at most retired_after.
CREATE TABLE snapshots (
    id TEXT PRIMARY KEY,
    serial INTEGER NOT NULL UNIQUE,
    state TEXT NOT NULL,
    retired_after INTEGER,
    lineage TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_name TEXT NOT NULL,
    sandbox TEXT NOT NULL,
    image_id TEXT NOT NULL,
    simulated INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    listed INTEGER NOT NULL, -- 1 if a user asked for it. Any other lasts only while it is held.
    name TEXT,
    created_at INTEGER NOT NULL,
    root TEXT NOT NULL DEFAULT '',
    root_size INTEGER NOT NULL DEFAULT 0,
    sent_bytes INTEGER NOT NULL DEFAULT 0,
    stored_bytes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (tenant, user_name, name)
) STRICT;
CREATE INDEX snapshots_by_lineage ON snapshots (lineage, state);
CREATE INDEX snapshots_by_state ON snapshots (state, listed);

-- Every object that a snapshot needs, its manifest included.
CREATE TABLE snapshot_objects (
    snapshot TEXT NOT NULL REFERENCES snapshots (id),
    writer TEXT NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (snapshot, writer, name)
) STRICT;
CREATE INDEX snapshot_objects_by_name ON snapshot_objects (name);
CREATE INDEX snapshot_objects_by_writer ON snapshot_objects (writer, snapshot);

-- The latest snapshot of each sandbox, and those that a fork or rollback under way needs.
-- catalog.h has the standings.
CREATE TABLE snapshot_holds (
    holder TEXT PRIMARY KEY,
    snapshot TEXT NOT NULL REFERENCES snapshots (id),
    standing TEXT NOT NULL,
    cause TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX snapshot_holds_by_snapshot ON snapshot_holds (snapshot);
