PRAGMA application_id = 1718772338;
PRAGMA user_version = 2;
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
INSERT INTO runs VALUES(1,1798707784674375,1798707784799685,'{"flags":{"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"max_stale":null,"follow":null,"include":[],"exclude":[],"paginate":null,"max_pages":null,"robots":null,"mode":null,"render_budget":null,"browser":null,"via":null,"via_url":null,"request":null,"headers":{},"data":[],"user_agent":null,"proxy":null,"cacert":null,"secrets":[],"rate":[],"concurrency":null,"max_in_flight":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"ledger":null,"site":[],"quota":[]},"file":{"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"max_stale":null,"follow":null,"include":[],"exclude":[],"paginate":null,"max_pages":null,"robots":"off","mode":null,"render_budget":null,"browser":null,"via":null,"via_url":null,"request":null,"headers":{},"data":[],"user_agent":null,"proxy":null,"cacert":null,"secrets":[],"rate":[],"concurrency":null,"max_in_flight":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"ledger":null,"site":[{"match":"shop.test","headers":{},"query":{},"user_agent":null,"proxy":null,"cacert":null,"expect":["Price"],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"field":["name=css:h1","price=css:p"],"rate":[],"concurrency":null,"idempotent":null,"mode":null,"render_budget":null,"via":null,"robots":null,"paginate":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"throttle_status":[],"throttle_text":[]},{"match":"http://crm.test/customers","headers":{},"query":{},"user_agent":null,"proxy":null,"cacert":null,"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"rate":[],"concurrency":null,"idempotent":null,"mode":null,"render_budget":null,"via":null,"robots":null,"paginate":{"next":null,"cursor":null,"param":null,"page":null,"offset":null,"start":null,"in":null,"has_more":null,"until":null,"items":null,"key":"$.id"},"table":"customers","each":["/orders/{{id}}"],"since":{"param":"since","field":"$.updated","start":null,"overlap":null},"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"throttle_status":[],"throttle_text":[]}],"quota":[]},"home":null,"selectors":{"flags":{},"sites":[],"others":{}},"notices":[],"outdated_writes":0,"matched_in_browser":[]}',1453563629598471728,5,0,NULL,0,0);
INSERT INTO runs VALUES(2,1798707784858511,1798707784980045,'{"flags":{"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"max_stale":null,"follow":null,"include":[],"exclude":[],"paginate":null,"max_pages":null,"robots":null,"mode":null,"render_budget":null,"browser":null,"via":null,"via_url":null,"request":null,"headers":{},"data":[],"user_agent":null,"proxy":null,"cacert":null,"secrets":[],"rate":[],"concurrency":null,"max_in_flight":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"ledger":null,"site":[],"quota":[]},"file":{"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"max_stale":null,"follow":null,"include":[],"exclude":[],"paginate":null,"max_pages":null,"robots":"off","mode":null,"render_budget":null,"browser":null,"via":null,"via_url":null,"request":null,"headers":{},"data":[],"user_agent":null,"proxy":null,"cacert":null,"secrets":[],"rate":[],"concurrency":null,"max_in_flight":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"ledger":null,"site":[{"match":"shop.test","headers":{},"query":{},"user_agent":null,"proxy":null,"cacert":null,"expect":["Price"],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"field":["name=css:h1","price=css:p"],"rate":[],"concurrency":null,"idempotent":null,"mode":null,"render_budget":null,"via":null,"robots":null,"paginate":null,"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"throttle_status":[],"throttle_text":[]},{"match":"http://crm.test/customers","headers":{},"query":{},"user_agent":null,"proxy":null,"cacert":null,"expect":[],"expect_regex":[],"expect_css":[],"expect_json":[],"reject":[],"min_chars":null,"rate":[],"concurrency":null,"idempotent":null,"mode":null,"render_budget":null,"via":null,"robots":null,"paginate":{"next":null,"cursor":null,"param":null,"page":null,"offset":null,"start":null,"in":null,"has_more":null,"until":null,"items":null,"key":"$.id"},"table":"customers","each":["/orders/{{id}}"],"since":{"param":"since","field":"$.updated","start":null,"overlap":null},"attempts":null,"timeout":null,"budget":null,"patience":null,"backoff":null,"max_backoff":null,"max_body":null,"throttle_status":[],"throttle_text":[]}],"quota":[]},"home":null,"selectors":{"flags":{},"sites":[],"others":{}},"notices":[],"outdated_writes":0,"matched_in_browser":[]}',1453563629598471728,6,0,NULL,1,2);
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
INSERT INTO inputs VALUES(1,'file:items.txt','items.txt','93 1798707784632773665','{"sheet":null,"columns":{}}','93 1798707784632773665',1,1,0);
CREATE TABLE lanes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    stopped_in INTEGER,
    state TEXT,
    reason TEXT,
    not_before INTEGER
) STRICT;
INSERT INTO lanes VALUES(0,'',NULL,NULL,NULL,NULL);
INSERT INTO lanes VALUES(1,'http://shop.test',NULL,NULL,NULL,NULL);
INSERT INTO lanes VALUES(2,'http://crm.test',NULL,NULL,NULL,NULL);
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
INSERT INTO scopes VALUES('',11,0,1,0,11,10,0,0,1798707784974005,2);
INSERT INTO scopes VALUES('http://crm.test',5,0,0,0,5,5,0,65,1798707784974005,2);
INSERT INTO scopes VALUES('http://shop.test',6,0,1,0,6,5,0,160,1798707784931413,2);
CREATE TABLE readings (
    scope TEXT NOT NULL,
    run INTEGER NOT NULL,
    taken INTEGER NOT NULL,
    reading TEXT NOT NULL,
    PRIMARY KEY (scope, run)
) STRICT, WITHOUT ROWID;
INSERT INTO readings VALUES('',2,1798707784977935,'{"at":1798707784977935,"next_at":null,"health":"healthy","stall":null,"gauge":{"pace":null,"learned":null,"is_breaker_open":false,"in_flight":0,"wait":null,"waited":{"secs":0,"nanos":0},"stopped":null,"budgets_at":0},"accepted_per_second":41.867631296891744,"completed_per_second":50.241157556270096,"oldest_queued":null,"troubles":[],"bounds":[]}');
INSERT INTO readings VALUES('http://crm.test',2,1798707784977935,'{"at":1798707784977935,"next_at":null,"health":"healthy","stall":null,"gauge":{"pace":null,"learned":null,"is_breaker_open":false,"in_flight":0,"wait":null,"waited":{"secs":0,"nanos":65378000},"stopped":null,"budgets_at":1798707784972268},"accepted_per_second":29.43051944866827,"completed_per_second":29.43051944866827,"oldest_queued":null,"troubles":[],"bounds":[]}');
INSERT INTO readings VALUES('http://shop.test',2,1798707784977935,'{"at":1798707784977935,"next_at":null,"health":"healthy","stall":null,"gauge":{"pace":null,"learned":null,"is_breaker_open":false,"in_flight":0,"wait":null,"waited":{"secs":0,"nanos":81222000},"stopped":null,"budgets_at":1798707784972268},"accepted_per_second":19.620346299112178,"completed_per_second":29.43051944866827,"oldest_queued":null,"troubles":[],"bounds":[]}');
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
INSERT INTO points VALUES('',1798707784674375,1798707784796801,5,0,0,NULL,0);
INSERT INTO points VALUES('http://crm.test',1798707784695284,1798707784796801,2,0,0,NULL,0);
INSERT INTO points VALUES('http://shop.test',1798707784695284,1798707784796801,3,0,0,NULL,0);
INSERT INTO points VALUES('',1798707784858511,1798707784977935,5,0,1,NULL,0);
INSERT INTO points VALUES('http://crm.test',1798707784876000,1798707784977935,3,0,0,NULL,0);
INSERT INTO points VALUES('http://shop.test',1798707784876000,1798707784977935,2,0,1,NULL,0);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL, -- a hash of spec, which makes a much smaller index
    spec TEXT NOT NULL,
    response INTEGER, -- the last whole one, accepted or not
    failure TEXT,
    due TEXT, -- 'retry' or 'refresh', while it is to be sent though it has a result
    sent_spec TEXT -- of a write that went out in another form, and so waits for a retry
);
INSERT INTO requests VALUES(1,-2156994157259954464,'{"url":"http://shop.test/lamp"}',6,NULL,NULL,NULL);
INSERT INTO requests VALUES(2,6883395223473499267,'{"url":"http://shop.test/desk"}',7,NULL,NULL,NULL);
INSERT INTO requests VALUES(3,1590478007446157943,'{"url":"http://shop.test/chair"}',4,'{"outcome":{"state":"permanent","reason":"not_found","not_before":null},"detail":"HTTP 404 Not Found"}',NULL,NULL);
INSERT INTO requests VALUES(4,4249891430442871203,'{"url":"http://crm.test/customers"}',3,NULL,NULL,NULL);
INSERT INTO requests VALUES(5,-6197540546154993113,'{"url":"http://crm.test/orders/1"}',9,NULL,NULL,NULL);
INSERT INTO requests VALUES(6,0,'{"url":"http://crm.test/customers?since=5"}',8,NULL,NULL,NULL);
INSERT INTO requests VALUES(7,-5837179838337366018,'{"url":"http://crm.test/orders/2"}',10,NULL,NULL,NULL);
CREATE TABLE queue (
    request INTEGER PRIMARY KEY,
    lane INTEGER NOT NULL,
    turn INTEGER NOT NULL DEFAULT 0, -- minus the run that selected it, for a retry or a refresh
    rank INTEGER NOT NULL,
    tried INTEGER NOT NULL DEFAULT 0, -- when an earlier run last failed at it, or last checked its document
    lease INTEGER NOT NULL DEFAULT 0, -- the run that holds it
    sending INTEGER NOT NULL DEFAULT 0
) STRICT;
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
INSERT INTO history VALUES(1,1,1,1,'fetch',1798707784702289,5,'GET','http://shop.test/lamp','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(1,2,2,1,'fetch',1798707784881815,4,'GET','http://shop.test/lamp','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(2,1,1,1,'fetch',1798707784747575,3,'GET','http://shop.test/desk','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(2,2,2,1,'fetch',1798707784928121,2,'GET','http://shop.test/desk','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(3,1,1,1,'fetch',1798707784790148,2,'GET','http://shop.test/chair','http://shop.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(3,2,2,1,'fetch',1798707784970904,2,'GET','http://shop.test/chair','http://shop.test',404,NULL,'not_found',NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(4,1,1,1,'fetch',1798707784700238,3,'GET','http://crm.test/customers','http://crm.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(5,1,1,1,'fetch',1798707784763433,2,'GET','http://crm.test/orders/1','http://crm.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(5,2,2,1,'fetch',1798707784927807,2,'GET','http://crm.test/orders/1','http://crm.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(6,1,2,1,'fetch',1798707784881262,3,'GET','http://crm.test/customers?since=5','http://crm.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
INSERT INTO history VALUES(7,1,2,1,'fetch',1798707784971916,3,'GET','http://crm.test/orders/2','http://crm.test',200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"date":"Thu, 31 Dec 2026 09:03:04 GMT"}',NULL,0,0);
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
INSERT INTO responses VALUES(1,1,200,'http://shop.test/lamp','http://shop.test/lamp','"fetch"',NULL,NULL,'text/html','{"content-encoding":"gzip","content-length":"80","content-type":"text/html","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',797,X'af9215e6ab719bdc15099d2a51ee1d7571193b1977ca97dc61be50954d4a95e5',1798707784702289,1798707784702289,1,0);
INSERT INTO responses VALUES(3,4,200,'http://crm.test/customers','http://crm.test/customers','"fetch"',NULL,NULL,'application/json','{"content-length":"52","content-type":"application/json","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',52,X'c4585eccc8e6e71d0d86bb3bd78fd5953e5356d46052275b73fd8a3afb7fe9c3',1798707784700238,1798707784881262,1,0);
INSERT INTO responses VALUES(4,3,200,'http://shop.test/chair','http://shop.test/chair','"fetch"',NULL,NULL,'text/html','{"content-length":"49","content-type":"text/html","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',49,X'338c65a1814ed54738927e38bbee6fba3b65d4b5019aa60ee47edf363b668ce3',1798707784790148,1798707784790148,1,0);
INSERT INTO responses VALUES(6,1,200,'http://shop.test/lamp','http://shop.test/lamp','"fetch"',NULL,NULL,'text/html','{"content-encoding":"gzip","content-length":"80","content-type":"text/html","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',797,X'65ec8a56a8cd6caadeb365a39ff2ca54e65f7ff14e7cca541a46ae8ef01663c3',1798707784881815,1798707784881815,1,0);
INSERT INTO responses VALUES(7,2,200,'http://shop.test/desk','http://shop.test/desk','"fetch"',NULL,NULL,'text/html','{"content-length":"48","content-type":"text/html","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',48,X'583ebb15128bc914ea9b0d6190e702a131fdca178c4a78a019f5c514728c2fe2',1798707784928121,1798707784928121,1,0);
INSERT INTO responses VALUES(8,6,200,'http://crm.test/customers?since=5','http://crm.test/customers?since=5','"fetch"',NULL,NULL,'application/json','{"content-length":"52","content-type":"application/json","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',52,X'947603ae70d15298eea6f9a172c86dc8b00c635af40e48898c9746e02ecde01f',1798707784881262,1798707784881262,1,0);
INSERT INTO responses VALUES(9,5,200,'http://crm.test/orders/1','http://crm.test/orders/1','"fetch"',NULL,NULL,'application/json','{"content-length":"43","content-type":"application/json","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',43,X'159fc9644bda835653deff839d736d4cf173fe5b82b078550f20945b3edca60d',1798707784927807,1798707784927807,1,0);
INSERT INTO responses VALUES(10,7,200,'http://crm.test/orders/2','http://crm.test/orders/2','"fetch"',NULL,NULL,'application/json','{"content-length":"43","content-type":"application/json","date":"Thu, 31 Dec 2026 09:03:04 GMT","server":"BaseHTTP/0.6 Python/3.11.7"}',43,X'8100b4219550857da4b929eadc0723b74985deac25c83f0b231e043b82d7901d',1798707784971916,1798707784971916,1,0);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, -- the response in the high bits, and the chunk's position in the low 24
    codec TEXT NOT NULL,
    data BLOB NOT NULL
) STRICT;
INSERT INTO chunks VALUES(16777216,'gzip',X'1f8b0800481a366b02ffb329c92cc949b5f349cc2db0d187b06d320ca17c20c3a6c02ea028333955c1c4c046bf00c47554c8014a2aa4e51729242aa4a41667eb8d4a8c4a0c4b090046fb8b461d030000');
INSERT INTO chunks VALUES(50331648,'zstd',X'28b52ffd2034a101007b22726573756c7473223a205b7b226964223a20312c202275706461746564223a20357d5d2c20226e657874223a206e756c6c7d');
INSERT INTO chunks VALUES(67108864,'zstd',X'28b52ffd20318901003c7469746c653e43686169723c2f7469746c653e3c68313e43686169723c2f68313e3c703e50726963652036303c2f703e');
INSERT INTO chunks VALUES(100663296,'gzip',X'1f8b0800481a366b02ffb329c92cc949b5f349cc2db0d187b06d320ca17c20c3a6c02ea028333955c1d8d446bf00c47554c8014a2aa4e51729242aa4a41667eb8d4a8c4a0c4b09008314797d1d030000');
INSERT INTO chunks VALUES(117440512,'zstd',X'28b52ffd20308101003c7469746c653e4465736b3c2f7469746c653e3c68313e4465736b3c2f68313e3c703e5072696365203132303c2f703e');
INSERT INTO chunks VALUES(134217728,'zstd',X'28b52ffd2034a101007b22726573756c7473223a205b7b226964223a20322c202275706461746564223a20377d5d2c20226e657874223a206e756c6c7d');
INSERT INTO chunks VALUES(150994944,'zstd',X'28b52ffd202b5901007b22726573756c7473223a205b7b226f72646572223a202231227d5d2c20226e657874223a206e756c6c7d');
INSERT INTO chunks VALUES(167772160,'zstd',X'28b52ffd202b5901007b22726573756c7473223a205b7b226f72646572223a202232227d5d2c20226e657874223a206e756c6c7d');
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
INSERT INTO items VALUES(1,-3009701964716810378,'b5eb1b3a1f864452',-5338142996866644910,0,1,1,1,1,1,0,4136409532559628588,'http://shop.test/lamp',1,NULL,1,0,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,6,NULL,'{"evidence":[{"rule":"expect: Price","excerpt":"Lamp Lamp Price 35 A lamp for a desk. A lamp for a …"},{"rule":"field: name","excerpt":"\"Lamp\""},{"rule":"field: price","excerpt":"\"Price 35\""}],"fields":"{\"name\":\"Lamp\",\"price\":\"Price 35\"}"}',1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(2,255954766452098088,'ccb81c33cc82b3a9',-3695172485457464407,0,1,1,1,2,2,0,-7077272269152213048,'http://shop.test/desk',2,NULL,1,0,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,7,NULL,'{"evidence":[{"rule":"expect: Price","excerpt":"Desk Desk Price 120"},{"rule":"field: name","excerpt":"\"Desk\""},{"rule":"field: price","excerpt":"\"Price 120\""}],"fields":"{\"name\":\"Desk\",\"price\":\"Price 120\"}"}',1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(3,4708891644188101544,'67bc45f34fa8f76b',7474926392844023659,0,1,1,1,3,3,0,-5207641756386365557,'http://shop.test/chair',3,NULL,1,0,'{}',1,'[]',NULL,0,'permanent','not_found','HTTP 404 Not Found',NULL,4,NULL,'{"evidence":[{"rule":"expect: Price","excerpt":"Chair Chair Price 60"},{"rule":"field: name","excerpt":"\"Chair\""},{"rule":"field: price","excerpt":"\"Price 60\""}],"fields":"{\"name\":\"Chair\",\"price\":\"Price 60\"}"}',1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(4,-1089823457884500063,'bfe8f17373c90bb2',-4618175939702355022,0,1,1,1,4,4,0,6932947990714682372,'http://crm.test/customers',4,NULL,2,0,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,3,NULL,'{"evidence":[],"highest":{"field":"$.updated","value":"5"}}',1,NULL,NULL,NULL,0,NULL);
INSERT INTO items VALUES(5,-8060520031240162254,'4288418acdf78204',1706079869558744091,0,4611686018427387904,1,5,5,-4,0,-4477594518292512746,'http://crm.test/orders/1',5,4,2,0,'{}',1,'[]',NULL,500323921159545062,'success',NULL,NULL,NULL,9,NULL,NULL,1,'{"role":"child","depth":0,"public_only":false,"lineage":{"parent_key":"1","sites":["http://crm.test/customers"],"table":"orders_details","is_detail":true,"tree":-309300904879653803}}','bfe8f17373c90bb2',NULL,0,NULL);
INSERT INTO items VALUES(6,-4006879270867810399,'65eaa84474bdedaf',-4497676395615403861,0,4611686018427387904,1,6,6,-1,0,7679592456817239755,'http://crm.test/customers?since=5',6,4,2,0,'{}',1,'[]',NULL,0,'success',NULL,NULL,NULL,8,NULL,'{"evidence":[],"highest":{"field":"$.updated","value":"7"}}',1,'{"role":"increment","depth":0,"public_only":false}','bfe8f17373c90bb2',NULL,0,NULL);
INSERT INTO items VALUES(7,-5541637675508520885,'c6eeb9988e395f04',-8174648051067075174,0,4611686018427387904,1,7,7,-9,0,6024286812368133053,'http://crm.test/orders/2',7,4,2,0,'{}',1,'[]',NULL,-4539744521383767381,'success',NULL,NULL,NULL,10,NULL,NULL,1,'{"role":"child","depth":0,"public_only":false,"lineage":{"parent_key":"2","sites":["http://crm.test/customers"],"table":"orders_details","is_detail":true,"tree":8795296729681750659}}','bfe8f17373c90bb2',NULL,0,NULL);
CREATE TABLE new_keys (key INTEGER NOT NULL, owner INTEGER NOT NULL, PRIMARY KEY (key, owner)) WITHOUT ROWID;
INSERT INTO new_keys VALUES(-8060520031240162254,5);
INSERT INTO new_keys VALUES(-6197540546154993113,5);
INSERT INTO new_keys VALUES(-5837179838337366018,7);
INSERT INTO new_keys VALUES(-5541637675508520885,7);
INSERT INTO new_keys VALUES(-4006879270867810399,6);
INSERT INTO new_keys VALUES(-3009701964716810378,1);
INSERT INTO new_keys VALUES(-2156994157259954464,1);
INSERT INTO new_keys VALUES(-1089823457884500063,4);
INSERT INTO new_keys VALUES(255954766452098088,2);
INSERT INTO new_keys VALUES(1590478007446157943,3);
INSERT INTO new_keys VALUES(4249891430442871203,4);
INSERT INTO new_keys VALUES(4708891644188101544,3);
INSERT INTO new_keys VALUES(6883395223473499267,2);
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
INSERT INTO tallies VALUES(1,'pending','',1,0,'[]',0);
INSERT INTO tallies VALUES(1,'pending','',1,1,'[]',0);
INSERT INTO tallies VALUES(1,'permanent','not_found',1,1,'[]',1);
INSERT INTO tallies VALUES(1,'success','',1,1,'[]',2);
INSERT INTO tallies VALUES(2,'pending','',1,0,'[]',0);
INSERT INTO tallies VALUES(2,'pending','',1,1,'[]',0);
INSERT INTO tallies VALUES(2,'success','',1,1,'[]',4);
CREATE TABLE versions (
    id INTEGER PRIMARY KEY,
    item TEXT NOT NULL,
    response INTEGER NOT NULL,
    fields TEXT,
    replaced_at INTEGER NOT NULL,
    is_compared INTEGER NOT NULL
) STRICT;
INSERT INTO versions VALUES(1,'b5eb1b3a1f864452',1,'{"name":"Lamp","price":"Price 40"}',1798707784881815,1);
CREATE TABLE lifetimes (
    item TEXT PRIMARY KEY,
    item_key INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    changed_at INTEGER,
    gone_at INTEGER,
    gone_url TEXT
) STRICT, WITHOUT ROWID;
INSERT INTO lifetimes VALUES('4288418acdf78204',-8060520031240162254,1798707784763433,NULL,NULL,NULL);
INSERT INTO lifetimes VALUES('67bc45f34fa8f76b',4708891644188101544,1798707784790148,NULL,1798707784988627,'http://shop.test/chair');
INSERT INTO lifetimes VALUES('b5eb1b3a1f864452',-3009701964716810378,1798707784702289,1798707784881815,NULL,NULL);
INSERT INTO lifetimes VALUES('ccb81c33cc82b3a9',255954766452098088,1798707784747575,NULL,NULL,NULL);
CREATE TABLE last_refresh (
    began INTEGER NOT NULL,
    -- Whether a run has ended and told of every change.
    is_reported INTEGER NOT NULL DEFAULT FALSE,
    added INTEGER NOT NULL DEFAULT 0,
    changed INTEGER NOT NULL DEFAULT 0,
    gone INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO last_refresh VALUES(1798707784858511,1,2,1,1);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('responses',10);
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
CREATE INDEX versions_by_item ON versions (item);
CREATE INDEX versions_by_response ON versions (response);
CREATE INDEX versions_uncompared ON versions (id) WHERE NOT is_compared;
CREATE INDEX lifetimes_changed ON lifetimes (changed_at) WHERE changed_at NOTNULL;
CREATE INDEX lifetimes_gone ON lifetimes (gone_at) WHERE gone_at NOTNULL;
CREATE INDEX items_warned ON items (usable) WHERE usable AND NOT removed AND NOT staged
    AND (findings > '{"w' OR findings > '{"evidence":[],"w' AND findings < '{"evidence":[],"x');
COMMIT;
