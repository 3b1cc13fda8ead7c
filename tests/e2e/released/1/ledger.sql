PRAGMA application_id = 1718772332;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE scopes (
    name    TEXT NOT NULL UNIQUE,
    -- Microseconds since the Unix epoch. Past it, the row is not worth keeping.
    expires INTEGER NOT NULL,
    -- A `ScopeState`, as JSON.
    state   TEXT NOT NULL
) STRICT;
INSERT INTO scopes VALUES('http://api.test',1801139652260643,'{"held_until":0,"released":0,"used":1798374852260643,"proven":true,"members":[],"meter":{"due":0,"logs":[]},"episode":null,"reacted":0,"learned":{"last_start":1798374852227613,"ramp":{"secs":0,"nanos":50000000},"estimate":null,"span":{"since":1798374852231613,"accepted":1.0,"anchored":false,"joined":0},"noise":{"results":0,"limits_by_503":false,"best_rate":0.0,"lone":0,"last_rate":0.0,"is_noisy":false},"slide":{"top":0.0,"falls":0,"spared":0,"spared_left":0},"last_standstill":{"secs":0,"nanos":0},"excused":false},"crowding":{"slots":null,"stated":null,"passed":[1],"guess":null,"fitted_last":false,"streak":0,"next_try":0,"is_trying":false,"calm":{"log_seconds":-5.2406986697656475,"samples":1},"loaded":{"log_seconds":0.0,"samples":0}},"declared":{"budgets":[{"name":"","limit":100,"window":{"secs":3600,"nanos":0},"remaining":41,"read":1798374852258182,"reset":1798378452258182,"reset_error":{"secs":1,"nanos":0},"cost":1,"missed":0,"starts":[],"first_reset":null,"refill":"Unseen"}],"policies":{"rates":[],"burst":null,"concurrency":null},"last_start":1798374852231613},"endpoints":[]}');
INSERT INTO scopes VALUES('http://held.test',1801226052289334,'{"held_until":1798461252289334,"released":0,"used":1798374852292902,"proven":false,"members":[],"meter":{"due":0,"logs":[]},"episode":{"trigger":"Limit","first_refused":1798374852286692,"closed_until":1798461251286692,"stated":true,"failed_probes":0,"pause":{"secs":0,"nanos":450000000},"probe_at":1798374852289334,"probe_wait":{"secs":1,"nanos":0},"probing":false},"reacted":1798374852289334,"learned":{"last_start":1798374852282692,"ramp":{"secs":0,"nanos":50000000},"estimate":null,"span":{"since":1798374852286692,"accepted":0.0,"anchored":false,"joined":0},"noise":{"results":0,"limits_by_503":false,"best_rate":0.0,"lone":0,"last_rate":0.0,"is_noisy":false},"slide":{"top":0.0,"falls":0,"spared":0,"spared_left":0},"last_standstill":{"secs":0,"nanos":0},"excused":false},"crowding":{"slots":null,"stated":null,"passed":[],"guess":null,"fitted_last":false,"streak":0,"next_try":0,"is_trying":false,"calm":{"log_seconds":0.0,"samples":0},"loaded":{"log_seconds":0.0,"samples":0}},"declared":{"budgets":[],"policies":{"rates":[],"burst":null,"concurrency":null},"last_start":1798374852286692},"endpoints":[]}');
CREATE INDEX scopes_by_expiry ON scopes (expires);
COMMIT;
