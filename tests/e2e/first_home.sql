-- A home as the first format left it, with made-up secrets.
-- master.key: 63632d73616e64626f78206d6173746572206b657920310abf348873dc0aef3a4d4fe9a4b463a4ac4b8e082be6756b12d663ff689df0b2fb
BEGIN TRANSACTION;
CREATE TABLE enrolments (manifest_sha256 TEXT NOT NULL, shape TEXT NOT NULL,  rtmr0 TEXT NOT NULL, PRIMARY KEY (manifest_sha256, shape, rtmr0)) STRICT;
CREATE TABLE keys (name TEXT PRIMARY KEY, sealed TEXT NOT NULL) STRICT;
INSERT INTO "keys" VALUES('ca','AfLi7qDBKaHpxOnRpSlB+QLnVKoYFo0wOfYpzdC78AK9GzuFiHCSX1wDJgepjXy94mc9DSx6a9N4EgsaSg==');
CREATE TABLE launches (host_data TEXT PRIMARY KEY, created_at INTEGER NOT NULL,  guest_key TEXT) STRICT;
CREATE TABLE releases (serial INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,  folder TEXT NOT NULL, manifest_sha256 TEXT NOT NULL, retired INTEGER NOT NULL) STRICT;
CREATE TABLE secrets (name TEXT PRIMARY KEY, mode TEXT NOT NULL, hosts TEXT NOT NULL,  sealed TEXT NOT NULL, version INTEGER NOT NULL, created_at TEXT NOT NULL,  updated_at TEXT NOT NULL) STRICT;
INSERT INTO "secrets" VALUES('TOKEN','release','','AWbB6Cu70fgsPE8IXxyKgMxAK58Tavog81whEFnUPSjs+xLL/lA=',2,'2026-12-25T09:50:58Z','2026-12-25T09:50:58Z');
INSERT INTO "secrets" VALUES('token','release','','ASItpvZqb3ClRahbY3uUvjPr8I7regbbqpgtAydOX79ZRw==',1,'2026-12-25T09:50:58Z','2026-12-25T09:50:58Z');
INSERT INTO "secrets" VALUES('KEY','inject','API.example.com b.example','Acn8Eg2h+H9nnRx3eUgsOJ/ndhGAj7DwIvEz3xyTW47tuA==',1,'2026-12-25T09:50:58Z','2026-12-25T09:50:58Z');
INSERT INTO "secrets" VALUES('ODD','inject','a..b','AQtWxxtWdGPngrRBrm2QxehZZOQJsyJEexIkO4GueZM=',1,'2026-12-25T09:50:58Z','2026-12-25T09:50:58Z');
CREATE INDEX launches_by_age ON launches (created_at);
COMMIT;
PRAGMA user_version = 1;
