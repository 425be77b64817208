-- +goose Up

-- Notices that a destination has yet to accept.
CREATE TABLE notices (
    id          TEXT PRIMARY KEY,
    -- A digest of the config entry's address and tenant, never its URL.
    destination TEXT NOT NULL,
    -- Each lane of a destination is sent apart from the others.
    lane        TEXT NOT NULL,
    -- The notices of one subject are sent in the order of their seq.
    subject     TEXT NOT NULL,
    seq         BIGINT NOT NULL,
    event       TEXT NOT NULL,
    body        BLOB NOT NULL,
    attempts    BIGINT NOT NULL,
    queued_at   BIGINT NOT NULL,
    due_at      BIGINT NOT NULL
);
CREATE INDEX notices_by_due ON notices (destination, lane, due_at, id);
CREATE INDEX notices_by_subject ON notices (destination, subject, seq);

INSERT INTO notices (id, destination, lane, subject, seq, event, body, attempts, queued_at, due_at)
SELECT destination || '_' || queued_at || '_' || (row_number() OVER (ORDER BY revision)), destination, 'urgent', name || subject, revision, 'alert', alert, attempts, queued_at, due_at
FROM alert_outbox;
DROP TABLE alert_outbox;

-- Counts of like events, which become one notice when no more of them come.
CREATE TABLE notice_bursts (
    destination TEXT NOT NULL,
    subject     TEXT NOT NULL,
    event       TEXT NOT NULL,
    status      TEXT NOT NULL,
    -- Each process counts in rows of its own, so that the commits of two nodes never wait for each other here.
    writer      TEXT NOT NULL,
    events      BIGINT NOT NULL,
    -- '' once the events are of several runs.
    run         TEXT NOT NULL,
    -- The notice of the first event.
    body        BLOB NOT NULL,
    first_at    BIGINT NOT NULL,
    last_at     BIGINT NOT NULL,
    PRIMARY KEY (destination, subject, event, status, writer)
);
