-- The id is new each time that the server is registered.
CREATE TABLE tool_servers (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT;

-- A tool's pinned definition, and another that the server was seen to offer. Either may be NULL.
CREATE TABLE tool_definitions (
    tenant TEXT NOT NULL,
    server_name TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT,
    definition TEXT,
    proposed_digest TEXT,
    proposed TEXT,
    proposed_by TEXT,
    PRIMARY KEY (tenant, server_name, name),
    FOREIGN KEY (tenant, server_name) REFERENCES tool_servers (tenant, name)
) STRICT;
