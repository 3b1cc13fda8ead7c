-- Times are microseconds since the Unix epoch.
--
-- Tables with triggers, and those that triggers write to, are not STRICT. A check that can fail midway
-- through a statement makes SQLite copy each page that the statement touches: 300 KB for every item.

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

-- A lane's outcome stands for each of its pending items, so that a deadline rewrites no item.
CREATE TABLE lanes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    stopped_in INTEGER,
    state TEXT,
    reason TEXT,
    not_before INTEGER
) STRICT;

INSERT INTO lanes (id, name) VALUES (0, '');

CREATE TABLE holds (
    scope TEXT PRIMARY KEY,
    stated INTEGER NOT NULL,
    until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- What all runs have counted in each scope. The whole job has the empty name.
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

CREATE TABLE readings (
    scope TEXT NOT NULL,
    run INTEGER NOT NULL,
    taken INTEGER NOT NULL,
    reading TEXT NOT NULL,
    PRIMARY KEY (scope, run)
) STRICT, WITHOUT ROWID;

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

CREATE INDEX points_in_order ON points (scope, began);

CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL, -- a hash of spec, which makes a much smaller index
    spec TEXT NOT NULL,
    response INTEGER, -- the last whole one, accepted or not
    failure TEXT,
    due TEXT, -- 'retry' or 'refresh', while it is to be sent though it has a result
    sent_spec TEXT -- of a write that went out in another form, and so waits for a retry
);

CREATE TABLE queue (
    request INTEGER PRIMARY KEY,
    lane INTEGER NOT NULL,
    turn INTEGER NOT NULL DEFAULT 0, -- minus the run that selected it, for a retry or a refresh
    rank INTEGER NOT NULL,
    tried INTEGER NOT NULL DEFAULT 0, -- when an earlier run last failed at it, or last checked its document
    lease INTEGER NOT NULL DEFAULT 0, -- the run that holds it
    sending INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX queue_in_order ON queue (lane, turn, rank, tried);
CREATE INDEX queue_sending ON queue (sending) WHERE sending;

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

CREATE INDEX history_unpriced ON history (request_id) WHERE is_billed AND credits_used ISNULL;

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

CREATE INDEX responses_by_age ON responses (checked_at);

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, -- the response in the high bits, and the chunk's position in the low 24
    codec TEXT NOT NULL,
    data BLOB NOT NULL
) STRICT;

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

-- The index of items and requests by their keys, in two parts (see keys.rs). An entry may outlive its owner.
CREATE TABLE new_keys (key INTEGER NOT NULL, owner INTEGER NOT NULL, PRIMARY KEY (key, owner)) WITHOUT ROWID;
CREATE TABLE old_keys (key INTEGER NOT NULL, owner INTEGER NOT NULL, PRIMARY KEY (key, owner)) STRICT, WITHOUT ROWID;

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

-- Rows that may be edits of items, until all files are read.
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

-- Counts of the items that are neither removed nor staged. They move with each change, so status reads no item.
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

-- Items as users see them.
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
