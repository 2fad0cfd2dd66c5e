-- state: starting, running, paused, ending or ended. Times are Unix milliseconds.
CREATE TABLE sandboxes (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    creator TEXT NOT NULL,
    lineage TEXT NOT NULL,
    state TEXT NOT NULL,
    image_id TEXT,
    sealed TEXT,
    guest TEXT,
    notes TEXT,
    cause TEXT,
    created_ms INTEGER NOT NULL,
    running_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX sandboxes_by_state ON sandboxes (state, end_ms);
