-- The host of each sandbox's latest guest, if Nomad placed it. A host is Nomad's id of the node.
CREATE TABLE placements (
    sandbox TEXT PRIMARY KEY,
    host TEXT NOT NULL
) STRICT;
CREATE INDEX placements_by_host ON placements (host);

CREATE TABLE drains (
    host TEXT PRIMARY KEY
) STRICT;

-- What the latest drain of a host did. state: moving, moved, failed or paused.
CREATE TABLE moves (
    host TEXT NOT NULL,
    sandbox TEXT NOT NULL,
    state TEXT NOT NULL,
    detail TEXT NOT NULL,
    seen_ms INTEGER NOT NULL,
    PRIMARY KEY (host, sandbox)
) STRICT;
