-- Timed grants. scope is user or sandbox, and name says which one. user_name is whose rights they are.
CREATE TABLE policy_grants (id TEXT NOT NULL PRIMARY KEY, tenant TEXT NOT NULL, scope TEXT NOT NULL,
    name TEXT NOT NULL, user_name TEXT NOT NULL, document TEXT NOT NULL, reason TEXT NOT NULL,
    granted_by TEXT NOT NULL, by_operator INTEGER NOT NULL, created_ms INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL) STRICT;
CREATE INDEX policy_grants_by_name ON policy_grants (tenant, scope, name);
