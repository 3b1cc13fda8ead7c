PRAGMA application_id = 1718772338;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    began INTEGER NOT NULL,
    ended INTEGER,
    settings TEXT NOT NULL,
    rules_fingerprint INTEGER NOT NULL,
    requests INTEGER NOT NULL DEFAULT 0,
    throttled INTEGER NOT NULL DEFAULT 0,
    credits REAL,
    changed INTEGER NOT NULL DEFAULT 0,
    unchanged INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO runs VALUES(1,1798216374883368,1798216375006152,'{"flags":{"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"max_stale":null,"follow":null,"include":[],"exclude":[],"paginate":null,"max_pages":null,"robots":null,"mode":null,"render_budget":null,"browser":null,"via":null,"via_url":null,"request":null,"headers":{},"data":[],"user_agent":null,"proxy":null,"cacert":null,"secrets":[],"rate":[],"concurrency":1,"max_in_flight":null,"attempts":2,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"ledger":null,"site":[],"quota":[]},"file":{"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"max_stale":null,"follow":null,"include":[],"exclude":[],"paginate":null,"max_pages":null,"robots":"off","mode":null,"render_budget":null,"browser":null,"via":null,"via_url":null,"request":null,"headers":{},"data":[],"user_agent":null,"proxy":null,"cacert":null,"secrets":[],"rate":["50/s"],"concurrency":null,"max_in_flight":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"ledger":null,"site":[{"match":"shop.test/orders","headers":{},"query":{},"user_agent":null,"proxy":null,"cacert":null,"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"rate":[],"concurrency":null,"idempotent":null,"mode":null,"render_budget":null,"via":null,"robots":null,"paginate":{"next":null,"cursor":"$.next","param":"after","page":null,"offset":null,"start":null,"in":null,"has_more":null,"until":null,"items":"$.items","key":null},"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"throttle_status":[],"throttle_text":[]}],"quota":[]},"home":null}',127042373265011225,6,0,NULL,0,0);
CREATE TABLE inputs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    name TEXT,
    fingerprint TEXT,
    layout TEXT NOT NULL DEFAULT '{"columns":{}}', -- its --sheet and --column
    opened_as TEXT, -- the fingerprint of the reading under way
    closed_in INTEGER NOT NULL DEFAULT 0, -- the run that last read it to its end
    complete INTEGER NOT NULL,
    duplicates INTEGER NOT NULL
) STRICT;
INSERT INTO inputs VALUES(1,'file:items.jsonl','items.jsonl','370 1798216374865253919','{"sheet":null,"columns":{}}','370 1798216374865253919',1,1,0);
CREATE TABLE lanes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    stopped_in INTEGER,
    state TEXT,
    reason TEXT,
    not_before INTEGER
) STRICT;
INSERT INTO lanes VALUES(0,'',1,'deferred','request_cap',NULL);
INSERT INTO lanes VALUES(1,'http://shop.test',1,'deferred','request_cap',NULL);
CREATE TABLE holds (
    scope TEXT PRIMARY KEY,
    stated INTEGER NOT NULL,
    until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE scopes (
    name TEXT PRIMARY KEY,
    attempts INTEGER NOT NULL,
    throttled INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    retries INTEGER NOT NULL,
    completed INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    holds INTEGER NOT NULL,
    waited_ms INTEGER NOT NULL,
    accepted_at INTEGER,
    points INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO scopes VALUES('',6,0,1,0,6,4,0,0,1798216375001332,2);
INSERT INTO scopes VALUES('http://shop.test',6,0,1,0,6,4,0,91,1798216375001332,2);
CREATE TABLE readings (
    scope TEXT NOT NULL,
    run INTEGER NOT NULL,
    taken INTEGER NOT NULL,
    reading TEXT NOT NULL,
    PRIMARY KEY (scope, run)
) STRICT, WITHOUT ROWID;
INSERT INTO readings VALUES('',1,1798216375005348,'{"at":1798216375005348,"next_at":null,"health":"healthy","stall":null,"gauge":{"pace":null,"is_breaker_open":false,"in_flight":0,"wait":null,"waited":{"secs":0,"nanos":0},"stopped":null},"accepted_per_second":32.79226102639777,"completed_per_second":49.18839153959665,"oldest_queued":1798216375005348,"troubles":[]}');
INSERT INTO readings VALUES('http://shop.test',1,1798216375005348,'{"at":1798216375005348,"next_at":null,"health":"healthy","stall":null,"gauge":{"pace":{"per_second":50.0,"source":"set"},"is_breaker_open":false,"in_flight":0,"wait":null,"waited":{"secs":0,"nanos":91097000},"stopped":{"state":"deferred","reason":"request_cap","not_before":null}},"accepted_per_second":36.283153731722365,"completed_per_second":54.42473059758355,"oldest_queued":1798216375005348,"troubles":[]}');
CREATE TABLE points (
    scope TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    throttled INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    pace REAL,
    is_held INTEGER NOT NULL
) STRICT;
INSERT INTO points VALUES('',1798216374883368,1798216375001218,3,0,1,NULL,0);
INSERT INTO points VALUES('http://shop.test',1798216374895104,1798216375001218,3,0,1,50.0,0);
INSERT INTO points VALUES('',1798216375001218,1798216375005348,1,0,0,NULL,0);
INSERT INTO points VALUES('http://shop.test',1798216375001218,1798216375005348,1,0,0,50.0,0);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL, -- a hash of spec, which makes a much smaller index
    spec TEXT NOT NULL,
    response INTEGER, -- the last whole one, accepted or not
    failure TEXT,
    due TEXT, -- 'retry' or 'refresh', while it is to be sent though it has a result
    sent_spec TEXT -- of a write that went out in another form, and so waits for a retry
);
INSERT INTO requests VALUES(1,-2156994157259954464,'{"url":"http://shop.test/lamp"}',1,NULL,NULL,NULL);
INSERT INTO requests VALUES(2,8179035115467920441,'{"url":"http://shop.test/sold"}',2,NULL,NULL,NULL);
INSERT INTO requests VALUES(3,-6827230471540346578,'{"url":"http://shop.test/gone"}',NULL,'{"outcome":{"state":"permanent","reason":"not_found","not_before":null},"detail":"HTTP 404 Not Found: no such page"}',NULL,NULL);
INSERT INTO requests VALUES(4,1367547134943294523,'{"url":"http://shop.test/basket","method":"POST","body":"one lamp"}',3,NULL,NULL,NULL);
INSERT INTO requests VALUES(5,-2957116836466241481,'{"url":"http://shop.test/orders"}',4,NULL,NULL,NULL);
INSERT INTO requests VALUES(6,0,'{"url":"http://shop.test/orders?after=2"}',5,NULL,NULL,NULL);
INSERT INTO requests VALUES(7,0,'{"url":"http://shop.test/orders?after=3"}',NULL,NULL,NULL,NULL);
CREATE TABLE queue (
    request INTEGER PRIMARY KEY,
    lane INTEGER NOT NULL,
    turn INTEGER NOT NULL DEFAULT 0, -- minus the run that selected it, for a retry or a refresh
    rank INTEGER NOT NULL,
    tried INTEGER NOT NULL DEFAULT 0, -- when an earlier run last failed at it, or last checked its document
    lease INTEGER NOT NULL DEFAULT 0, -- the run that holds it
    sending INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO queue VALUES(7,1,0,0,0,0,0);
CREATE TABLE history (
    request INTEGER NOT NULL,
    position INTEGER NOT NULL,
    run INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    kind TEXT NOT NULL,
    observed_at INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    method TEXT NOT NULL,
    url TEXT NOT NULL,
    scope TEXT NOT NULL,
    http_status INTEGER,
    target_status INTEGER,
    reason TEXT,
    error_code TEXT,
    retryable INTEGER,
    request_id TEXT,
    credits_used REAL,
    retry_after_ms INTEGER,
    delay_ms INTEGER,
    headers TEXT NOT NULL,
    excerpt TEXT,
    is_billed INTEGER NOT NULL,
    is_provisional INTEGER NOT NULL, -- written before sending, and replaced by what comes of that
    PRIMARY KEY (request, position)
) STRICT, WITHOUT ROWID;
INSERT INTO history VALUES(1,1,1,1,'fetch',1798216374902036,2,'GET','http://shop.test/lamp','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Fri, 25 Dec 2026 16:32:54 GMT"}',NULL,0,0);
INSERT INTO history VALUES(2,1,1,1,'fetch',1798216374918847,1,'GET','http://shop.test/sold','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Fri, 25 Dec 2026 16:32:54 GMT"}',NULL,0,0);
INSERT INTO history VALUES(3,1,1,1,'fetch',1798216374979707,1,'GET','http://shop.test/gone','http://shop.test',404,NULL,'not_found',NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Fri, 25 Dec 2026 16:32:54 GMT"}','no such page',0,0);
INSERT INTO history VALUES(4,1,1,1,'fetch',1798216374943059,4,'POST','http://shop.test/basket','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Fri, 25 Dec 2026 16:32:54 GMT"}',NULL,0,0);
INSERT INTO history VALUES(5,1,1,1,'fetch',1798216374960230,1,'GET','http://shop.test/orders','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Fri, 25 Dec 2026 16:32:54 GMT"}',NULL,0,0);
INSERT INTO history VALUES(6,1,1,1,'fetch',1798216375000781,1,'GET','http://shop.test/orders?after=2','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Fri, 25 Dec 2026 16:32:55 GMT"}',NULL,0,0);
CREATE TABLE responses (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    request INTEGER NOT NULL,
    status INTEGER NOT NULL,
    url TEXT NOT NULL,
    final_url TEXT,
    mode TEXT NOT NULL,
    title TEXT,
    cached_at INTEGER,
    content_type TEXT,
    headers TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    sha256 BLOB NOT NULL,
    fetched_at INTEGER NOT NULL,
    checked_at INTEGER NOT NULL,
    is_public INTEGER NOT NULL,
    pinned INTEGER NOT NULL DEFAULT 0 -- the document of an item that has left its request
) STRICT;
INSERT INTO responses VALUES(1,1,200,'http://shop.test/lamp','http://shop.test/lamp','"fetch"',NULL,NULL,'text/html','{"content-length":"35","content-type":"text/html","date":"Fri, 25 Dec 2026 16:32:54 GMT","etag":"\"1\"","server":"shop"}',35,X'84a79c501cd04691a5b5fa5e8100698133227bc4ec0f36e0cbdd464469ce1b8b',1798216374902036,1798216374902036,1,0);
INSERT INTO responses VALUES(2,2,200,'http://shop.test/sold','http://shop.test/sold','"fetch"',NULL,NULL,'text/html','{"content-length":"15","content-type":"text/html","date":"Fri, 25 Dec 2026 16:32:54 GMT","etag":"\"1\"","server":"shop"}',15,X'6a086b8708dfcdccfa44d3514ee942bf15ba9554496dcf5c687c8db33a1c8bdd',1798216374918847,1798216374918847,1,0);
INSERT INTO responses VALUES(3,4,200,'http://shop.test/basket','http://shop.test/basket','"fetch"',NULL,NULL,'text/html','{"content-length":"35","content-type":"text/html","date":"Fri, 25 Dec 2026 16:32:54 GMT","etag":"\"1\"","server":"shop"}',35,X'84a79c501cd04691a5b5fa5e8100698133227bc4ec0f36e0cbdd464469ce1b8b',1798216374943059,1798216374943059,1,0);
INSERT INTO responses VALUES(4,5,200,'http://shop.test/orders','http://shop.test/orders','"fetch"',NULL,NULL,'application/json','{"content-length":"25","content-type":"application/json","date":"Fri, 25 Dec 2026 16:32:54 GMT","server":"shop"}',25,X'4488445584eae1f539e34616f07304e6188b9c78efe0e68dd08e1dc12d6ba055',1798216374960230,1798216374960230,1,0);
INSERT INTO responses VALUES(5,6,200,'http://shop.test/orders?after=2','http://shop.test/orders?after=2','"fetch"',NULL,NULL,'application/json','{"content-length":"25","content-type":"application/json","date":"Fri, 25 Dec 2026 16:32:55 GMT","server":"shop"}',25,X'430115a85a77edd21b422e05d855ba008de14dce4b8c0beb3d6bbd6d037ee7f2',1798216375000781,1798216375000781,1,0);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, -- the response in the high bits, and the chunk's position in the low 24
    codec TEXT NOT NULL,
    data BLOB NOT NULL
) STRICT;
INSERT INTO chunks VALUES(16777216,'zstd',X'28b52ffd20231901003c7469746c653e4c616d703c2f7469746c653e3c703e50726963653a2034303c2f703e');
INSERT INTO chunks VALUES(33554432,'zstd',X'28b52ffd200f7900003c703e536f6c64206f75743c2f703e');
INSERT INTO chunks VALUES(50331648,'zstd',X'28b52ffd20231901003c7469746c653e4c616d703c2f7469746c653e3c703e50726963653a2034303c2f703e');
INSERT INTO chunks VALUES(67108864,'zstd',X'28b52ffd2019c900007b226974656d73223a205b315d2c20226e657874223a20327d');
INSERT INTO chunks VALUES(83886080,'zstd',X'28b52ffd2019c900007b226974656d73223a205b325d2c20226e657874223a20337d');
CREATE TABLE pictures (
    response INTEGER PRIMARY KEY,
    png BLOB NOT NULL
) STRICT;
CREATE TABLE items (
    seq INTEGER PRIMARY KEY,
    key INTEGER NOT NULL, -- a hash of id
    id TEXT NOT NULL,
    identity INTEGER NOT NULL,
    place INTEGER NOT NULL, -- among the items whose ids derive from that identity
    input INTEGER NOT NULL,
    joined INTEGER NOT NULL, -- the run that first read the row
    pass INTEGER NOT NULL, -- the run that last read the row; for a found item, the seq of the row it comes from
    line INTEGER NOT NULL,
    former_line INTEGER NOT NULL,
    removed INTEGER NOT NULL DEFAULT 0,
    fingerprint INTEGER NOT NULL,
    url TEXT NOT NULL,
    request INTEGER, -- null while the row is invalid
    former_request INTEGER,
    lane INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    rules TEXT NOT NULL,
    required INTEGER NOT NULL,
    claims TEXT NOT NULL,
    meta TEXT,
    meta_key INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL,
    reason TEXT,
    detail TEXT,
    not_before INTEGER,
    document INTEGER,
    spare INTEGER, -- the document before, if only a change of rules has replaced it
    findings TEXT,
    usable INTEGER NOT NULL DEFAULT 0,
    lead TEXT, -- how it came to be in the job, unless as a plain row
    parent TEXT,
    page INTEGER, -- how many pages of its chain come before it
    staged INTEGER NOT NULL DEFAULT 0, -- a page of a chain that is to replace another
    awaited TEXT -- the first page of such a chain
);
INSERT INTO items VALUES(1,-3009701964716810378,'b5eb1b3a1f864452',-5338142996866644910,0,1,1,1,1,1,0,3929243126677210567,'http://shop.test/lamp',1,NULL,1,-3,'{"expect":["Price"]}',1,'["pricing"]','{"shelf":"4b"}',-7413799069851534090,'success',NULL,NULL,NULL,1,NULL,'{"evidence":[{"rule":"expect: Price","excerpt":"Lamp Price: 40"}]}',1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(2,2048001347339718011,'f9b67bc9921b8811',-453038606834235375,0,1,1,1,2,2,0,89634851731436384,'http://shop.test/sold',2,NULL,1,-3,'{"expect":["Price"]}',1,'[]',NULL,0,'content_invalid','expected_content_missing','the expected text "Price" is not in the page''s visible text',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(3,-6549430296990838918,'eb5b822d3cbadccd',-1487452121111798579,0,1,1,1,3,3,0,8825098392426121166,'http://shop.test/gone',3,NULL,1,3458764513820540925,'{}',0,'[]',NULL,0,'permanent','not_found','HTTP 404 Not Found: no such page',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(4,5325159910202499224,'910feb197eb7a8cc',-7993912318826665780,0,1,1,1,4,4,0,-6199775661825891014,'http://shop.test/basket',4,NULL,1,-3,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,3,NULL,NULL,1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(5,-1294979173535010890,'orders',2869871613861855589,0,1,1,1,5,5,0,822135335791265570,'http://shop.test/orders',5,NULL,1,0,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,4,NULL,NULL,1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(6,-5049028148192197739,'de7b6c2516cda967',-2415217868601972377,0,1,1,1,6,6,0,-2415217868601972377,'not a URL',NULL,NULL,0,0,'{}',1,'[]',NULL,0,'permanent','invalid_input','this is not a URL: it does not begin with http:// or https://',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(7,7675115644783880664,'orders~2',7256225895391947391,0,4611686018427387904,1,5,7,0,0,-6639685927659121460,'http://shop.test/orders?after=2',6,NULL,1,0,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,5,NULL,NULL,1,'{"role":"page","depth":1,"public_only":true,"before":{"keys":2097154,"objects":224556064601851181}}','orders',1,0,NULL);
INSERT INTO items VALUES(8,1954033928372017404,'orders~3',5970200163923335049,0,4611686018427387904,1,5,8,0,0,-9151830950932184450,'http://shop.test/orders?after=3',7,NULL,1,0,'{}',1,'[]',NULL,0,'pending',NULL,NULL,NULL,NULL,NULL,NULL,0,'{"role":"page","depth":2,"public_only":true,"before":{"keys":2097154,"objects":2715545002450211488}}','orders~2',2,0,NULL);
CREATE TABLE new_keys (key INTEGER NOT NULL, owner INTEGER NOT NULL, PRIMARY KEY (key, owner)) WITHOUT ROWID;
INSERT INTO new_keys VALUES(-6827230471540346578,3);
INSERT INTO new_keys VALUES(-6549430296990838918,3);
INSERT INTO new_keys VALUES(-5049028148192197739,6);
INSERT INTO new_keys VALUES(-3009701964716810378,1);
INSERT INTO new_keys VALUES(-2957116836466241481,5);
INSERT INTO new_keys VALUES(-2156994157259954464,1);
INSERT INTO new_keys VALUES(-1294979173535010890,5);
INSERT INTO new_keys VALUES(1367547134943294523,4);
INSERT INTO new_keys VALUES(1954033928372017404,8);
INSERT INTO new_keys VALUES(2048001347339718011,2);
INSERT INTO new_keys VALUES(5325159910202499224,4);
INSERT INTO new_keys VALUES(7675115644783880664,7);
INSERT INTO new_keys VALUES(8179035115467920441,2);
CREATE TABLE old_keys (key INTEGER NOT NULL, owner INTEGER NOT NULL, PRIMARY KEY (key, owner)) STRICT, WITHOUT ROWID;
CREATE TABLE unplaced (
    id INTEGER PRIMARY KEY,
    identity INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    input INTEGER NOT NULL,
    line INTEGER NOT NULL,
    request_key INTEGER,
    is_write INTEGER NOT NULL,
    meta_key INTEGER NOT NULL,
    row TEXT NOT NULL,
    UNIQUE (identity, fingerprint)
) STRICT;
CREATE TABLE tallies (
    lane INTEGER NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    required INTEGER NOT NULL,
    usable INTEGER NOT NULL,
    claims TEXT NOT NULL,
    items INTEGER, -- never null, but an upsert would have to check that
    PRIMARY KEY (lane, state, reason, required, usable, claims)
) WITHOUT ROWID;
INSERT INTO tallies VALUES(0,'pending','',1,0,'[]',0);
INSERT INTO tallies VALUES(0,'permanent','invalid_input',1,0,'[]',1);
INSERT INTO tallies VALUES(1,'content_invalid','expected_content_missing',1,0,'[]',1);
INSERT INTO tallies VALUES(1,'pending','',0,0,'[]',0);
INSERT INTO tallies VALUES(1,'pending','',1,0,'["pricing"]',0);
INSERT INTO tallies VALUES(1,'pending','',1,0,'[]',1);
INSERT INTO tallies VALUES(1,'permanent','not_found',0,0,'[]',1);
INSERT INTO tallies VALUES(1,'success','',1,1,'["pricing"]',1);
INSERT INTO tallies VALUES(1,'success','',1,1,'[]',3);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('responses',5);
CREATE INDEX points_in_order ON points (scope, began);
CREATE INDEX queue_in_order ON queue (lane, turn, rank, tried);
CREATE INDEX queue_sending ON queue (sending) WHERE sending;
CREATE INDEX history_unpriced ON history (request_id) WHERE is_billed AND credits_used ISNULL;
CREATE INDEX responses_by_age ON responses (checked_at);
CREATE INDEX items_by_request ON items (request);
CREATE INDEX items_in_order ON items (input, pass, line);
CREATE INDEX siblings_by_place ON items (identity, place) WHERE place > 0;
CREATE INDEX siblings_by_meta ON items (identity, meta_key, pass) WHERE place > 0;
CREATE INDEX siblings_by_fingerprint ON items (fingerprint) WHERE place > 0;
CREATE INDEX pages_in_order ON items (pass, staged, page) WHERE page NOTNULL;
CREATE INDEX pages_by_request ON items (pass, staged, fingerprint) WHERE page NOTNULL;
CREATE INDEX items_awaiting ON items (request) WHERE awaited NOTNULL;
CREATE INDEX items_missed ON items (usable) WHERE claims <> '[]' AND NOT usable;
CREATE INDEX items_failed ON items (state, reason, not_before) WHERE state NOT IN ('success', 'pending');
CREATE TRIGGER key_new_item AFTER INSERT ON items BEGIN
    INSERT INTO new_keys VALUES (new.key, new.seq) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER key_new_request AFTER INSERT ON requests WHEN new.key <> 0 BEGIN
    INSERT INTO new_keys VALUES (new.key, new.id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER key_changed_request AFTER UPDATE OF key ON requests BEGIN
    INSERT INTO new_keys VALUES (new.key, new.id) ON CONFLICT DO NOTHING;
END;
CREATE VIEW keyed_items AS
SELECT items.* FROM new_keys CROSS JOIN items ON seq = owner AND items.key = new_keys.key
UNION ALL SELECT items.* FROM old_keys CROSS JOIN items ON seq = owner AND items.key = old_keys.key;
CREATE VIEW keyed_requests AS
SELECT requests.* FROM new_keys CROSS JOIN requests ON id = owner AND requests.key = new_keys.key
UNION ALL SELECT requests.* FROM old_keys CROSS JOIN requests ON id = owner AND requests.key = old_keys.key;
CREATE TRIGGER tally_new_item AFTER INSERT ON items BEGIN
    INSERT INTO tallies
    VALUES (new.lane, new.state, coalesce(new.reason, ''), new.required, new.usable, new.claims, NOT new.staged)
    ON CONFLICT DO UPDATE SET items = items + excluded.items;
END;
CREATE TRIGGER tally_deleted_item AFTER DELETE ON items WHEN NOT (old.removed OR old.staged) BEGIN
    UPDATE tallies SET items = items - 1
    WHERE (lane, state, reason, required, usable, claims)
        = (old.lane, old.state, coalesce(old.reason, ''), old.required, old.usable, old.claims);
END;
CREATE TRIGGER tally_changed_item AFTER UPDATE OF removed, staged, lane, state, reason, required, usable, claims ON items
BEGIN
    INSERT INTO tallies VALUES
        (old.lane, old.state, coalesce(old.reason, ''), old.required, old.usable, old.claims, -(NOT (old.removed OR old.staged))),
        (new.lane, new.state, coalesce(new.reason, ''), new.required, new.usable, new.claims, NOT (new.removed OR new.staged))
    ON CONFLICT DO UPDATE SET items = items + excluded.items;
END;
CREATE VIEW records AS
SELECT
    items.seq, items.input, items.pass, items.line, items.id, items.url, inputs.name AS file,
    items.required, items.claims, items.meta, items.detail, items.request, items.document, items.findings,
    items.parent,
    coalesce(lanes.state, items.state) AS state,
    coalesce(lanes.reason, items.reason) AS reason,
    coalesce(lanes.not_before, items.not_before) AS not_before
FROM items
LEFT JOIN inputs ON inputs.id = items.input
LEFT JOIN lanes ON lanes.id = items.lane AND items.state = 'pending'
WHERE NOT items.removed AND NOT items.staged;
COMMIT;
