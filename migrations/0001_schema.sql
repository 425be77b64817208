-- +goose Up

-- ---- Access and the audit log ----

-- No secret is stored: a digest is the SHA-256 of a key, a session's cookie or a link's token.
CREATE TABLE api_keys (
    id           TEXT PRIMARY KEY,
    digest       TEXT NOT NULL UNIQUE,
    hint         TEXT NOT NULL,
    name         TEXT NOT NULL,
    role         TEXT NOT NULL,
    tenant       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    created_by   TEXT NOT NULL,
    last_used_at BIGINT,
    revoked_at   BIGINT
) WITHOUT ROWID;
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);
CREATE INDEX api_keys_revoked ON api_keys (revoked_at) WHERE revoked_at IS NOT NULL;

-- Browser sessions, and the one-time links that become one.
CREATE TABLE sessions (
    digest       TEXT PRIMARY KEY,
    kind         TEXT NOT NULL,
    proof        TEXT NOT NULL,
    principal_id TEXT NOT NULL,
    name         TEXT NOT NULL,
    role         TEXT NOT NULL,
    tenant       TEXT NOT NULL,
    expires_at   BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE audit_log (
    id           TEXT PRIMARY KEY,
    at           BIGINT NOT NULL,
    actor_id     TEXT NOT NULL,
    actor_name   TEXT NOT NULL,
    actor_role   TEXT NOT NULL,
    tenant       TEXT NOT NULL,
    action       TEXT NOT NULL,
    subject      TEXT NOT NULL,
    reason       TEXT NOT NULL,
    policy       BLOB,
    value_before BLOB,
    value_after  BLOB
);
CREATE INDEX audit_log_by_time ON audit_log (at, id);
CREATE INDEX audit_log_by_tenant ON audit_log (tenant, id, action, at);
CREATE INDEX audit_log_by_action ON audit_log (action, id, tenant, at);
CREATE INDEX audit_log_by_subject ON audit_log (subject, id);
CREATE INDEX audit_log_by_actor ON audit_log (actor_id, id);
CREATE INDEX audit_log_by_actor_name ON audit_log (actor_name, id);
APPEND ONLY audit_log;

-- ---- Workflows and runs ----

CREATE TABLE workflows (
    name           TEXT PRIMARY KEY,
    active_version TEXT NOT NULL,
    activated_at   BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE workflow_versions (
    name       TEXT NOT NULL,
    version    TEXT NOT NULL,
    source     BLOB NOT NULL,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    PRIMARY KEY (name, version)
);

-- The kernel's state of each task. Every transition rewrites the row, so it is narrow and its indexes are partial.
-- PostgreSQL is told to compress no row that fits a page, and to leave room there for each row's next version.
CREATE TABLE tasks (
    id            TEXT PRIMARY KEY,
    state_version BIGINT NOT NULL,
    last_seq      BIGINT NOT NULL,
    -- A node that has one of the task's calls in flight, or ''.
    owner         TEXT NOT NULL,
    -- When the task is next due without any input, or 0.
    available_at  BIGINT NOT NULL,
    -- What it has spent, and how much of that the cost totals know.
    tally         BLOB NOT NULL,
    state         BLOB NOT NULL
) WITH (toast_tuple_target = 8160, fillfactor = 40);
CREATE INDEX tasks_by_owner ON tasks (owner) WHERE owner <> '';
CREATE INDEX tasks_due ON tasks (available_at) WHERE available_at > 0;

-- Each run as of its last change of status, for lists and filters. The usage of a running run is in its task's state.
CREATE TABLE runs (
    -- '' for a root, so that roots sort together, by time, and a task's children do too.
    root_id          TEXT NOT NULL,
    id               TEXT NOT NULL,
    parent_id        TEXT NOT NULL,
    kind             TEXT NOT NULL,
    label            TEXT NOT NULL,
    tenant           TEXT NOT NULL,
    workflow         TEXT NOT NULL,
    version          TEXT NOT NULL,
    -- A hosted run's idempotency key or a guarded run's name, or ''.
    name             TEXT NOT NULL,
    started_by       TEXT NOT NULL,
    status           TEXT NOT NULL,
    reason           TEXT NOT NULL,
    message          TEXT NOT NULL,
    detail           TEXT NOT NULL,
    waits_on         TEXT NOT NULL,
    input            TEXT NOT NULL,
    output           TEXT NOT NULL,
    created_at       BIGINT NOT NULL,
    updated_at       BIGINT NOT NULL,
    elapsed_ms       BIGINT NOT NULL,
    -- The task's first event that concerns this run.
    first_seq        BIGINT NOT NULL,
    steps            BIGINT NOT NULL,
    tool_calls       BIGINT NOT NULL,
    duplicate_calls  BIGINT NOT NULL,
    effects          BIGINT NOT NULL,
    handoffs         BIGINT NOT NULL,
    retries          BIGINT NOT NULL,
    input_tokens     BIGINT NOT NULL,
    output_tokens    BIGINT NOT NULL,
    wasted_tokens    BIGINT NOT NULL,
    cost_micros      BIGINT NOT NULL,
    reserved_micros  BIGINT NOT NULL,
    estimated_micros BIGINT NOT NULL,
    wasted_micros    BIGINT NOT NULL,
    PRIMARY KEY (root_id, id)
);
CREATE UNIQUE INDEX runs_by_name ON runs (name, tenant, kind) WHERE name <> '';
-- Each filter has an index in the list's order. The columns after id let the other filters be tested without reading a row.
CREATE INDEX runs_by_tenant ON runs (tenant, id, workflow, version, kind) WHERE root_id = '';
CREATE INDEX runs_by_workflow ON runs (workflow, id, tenant, version, kind) WHERE root_id = '';
CREATE INDEX runs_by_version ON runs (version, id, tenant, workflow, kind) WHERE root_id = '' AND version <> '';
CREATE INDEX runs_by_kind ON runs (kind, id, tenant, workflow, version) WHERE root_id = '';
CREATE INDEX runs_by_starter ON runs (started_by, id, tenant, workflow, version, kind) WHERE root_id = '';
CREATE INDEX runs_by_status ON runs (status, id, tenant, workflow, version, kind, reason, waits_on) WHERE root_id = '';
CREATE INDEX runs_by_reason ON runs (reason, id, tenant, workflow, version, kind) WHERE root_id = '' AND reason <> '';
CREATE INDEX runs_with_waste ON runs (id, tenant, workflow, version) WHERE root_id = '' AND wasted_tokens + retries + duplicate_calls + estimated_micros > 0;
-- Counts the waiting runs by cause without reading a row. A run that never waits is never in it.
CREATE INDEX runs_by_wait ON runs (root_id, waits_on, reason, tenant, updated_at) WHERE root_id = '' AND waits_on <> '';

-- The record: each transition's input, and the events that end at last_seq.
CREATE TABLE transitions (
    task_id       TEXT NOT NULL,
    last_seq      BIGINT NOT NULL,
    state_version BIGINT NOT NULL,
    at            BIGINT NOT NULL,
    input         BLOB NOT NULL,
    events        BLOB NOT NULL,
    -- The payloads of a task's first transitions, which cost less here than as rows of their own.
    pack          BLOB,
    PRIMARY KEY (task_id, last_seq, state_version)
) WITH (toast_tuple_target = 8160);

CREATE TABLE payloads (
    task_id TEXT NOT NULL,
    ref     TEXT NOT NULL,
    -- A large payload takes several rows. Each has the bytes from start on, and the size of the whole.
    start   BIGINT NOT NULL,
    size    BIGINT NOT NULL,
    body    BLOB NOT NULL,
    PRIMARY KEY (task_id, ref, start)
);

CREATE TABLE effects (
    id              TEXT PRIMARY KEY,
    task_id         TEXT NOT NULL,
    run_id          TEXT NOT NULL,
    tenant          TEXT NOT NULL,
    agent           TEXT NOT NULL,
    tool            TEXT NOT NULL,
    irreversible    BOOLEAN NOT NULL,
    idempotency_key TEXT NOT NULL,
    status          TEXT NOT NULL,
    args            TEXT NOT NULL,
    result          TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    updated_at      BIGINT NOT NULL
);
CREATE INDEX effects_by_tenant ON effects (tenant, id, tool);
CREATE INDEX effects_by_tool ON effects (tool, id, tenant);
CREATE INDEX effects_by_status ON effects (status, id, tenant, tool);

-- Which effect holds a business key, and once it has succeeded, its result. Rows outlive retention: forgetting one could repeat a payment.
CREATE TABLE business_keys (
    tenant    TEXT NOT NULL,
    tool      TEXT NOT NULL,
    digest    TEXT NOT NULL,
    effect_id TEXT NOT NULL,
    run_id    TEXT NOT NULL,
    status    TEXT NOT NULL,
    args      TEXT NOT NULL,
    result    BLOB NOT NULL,
    PRIMARY KEY (tenant, tool, digest)
);

-- ---- Review ----

CREATE TABLE review_items (
    id               TEXT PRIMARY KEY,
    task             TEXT NOT NULL,
    number           BIGINT NOT NULL,
    run              TEXT NOT NULL,
    tenant           TEXT NOT NULL,
    workflow         TEXT NOT NULL,
    workflow_version TEXT NOT NULL,
    step             TEXT NOT NULL,
    kind             TEXT NOT NULL,
    risk             TEXT NOT NULL,
    cause            TEXT NOT NULL,
    opened_at        BIGINT NOT NULL,
    due_at           BIGINT NOT NULL,
    expires_at       BIGINT NOT NULL, -- 0: never
    quota            BIGINT NOT NULL, -- as it was when the item opened
    question         BLOB NOT NULL,   -- the kernel's item, as JSON

    status           TEXT NOT NULL DEFAULT 'open',
    version          BIGINT NOT NULL DEFAULT 1,
    claimed_by       TEXT NOT NULL DEFAULT '',
    claimed_by_name  TEXT NOT NULL DEFAULT '',
    claimed_until    BIGINT NOT NULL DEFAULT 0,
    closed_at        BIGINT NOT NULL DEFAULT 0,
    closed_by        TEXT NOT NULL DEFAULT '',
    reason           TEXT NOT NULL DEFAULT '',
    edit             TEXT NOT NULL DEFAULT '', -- the payload that replaced the value
    command          TEXT NOT NULL DEFAULT ''  -- a digest of the deciding command, to know it again
);
CREATE INDEX review_items_by_task ON review_items (task, status, number);
CREATE INDEX review_items_by_due ON review_items (due_at, task, number) WHERE status = 'open';
-- Every page counts the open items by cause, from this index alone and in its order.
CREATE INDEX review_items_by_queue ON review_items (tenant, risk, kind, workflow, step, cause, due_at, opened_at) WHERE status = 'open';
-- Finds the head of each queue without reading the others.
CREATE INDEX review_items_by_queue_due ON review_items (tenant, risk, due_at, task, number) WHERE status = 'open';
CREATE INDEX review_items_by_expiry ON review_items (expires_at) WHERE status = 'open' AND expires_at > 0;
CREATE INDEX review_items_by_claim ON review_items (claimed_by) WHERE status = 'open' AND claimed_by <> '';
CREATE INDEX review_items_by_close ON review_items (closed_at, task, number, status, tenant, workflow, step, kind, risk, cause) WHERE status <> 'open';

-- Whoever adds items holds their queue's row while counting them, which makes the quota exact.
CREATE TABLE review_queues (
    tenant TEXT NOT NULL,
    risk   TEXT NOT NULL,
    PRIMARY KEY (tenant, risk)
) WITHOUT ROWID;

-- ---- Kill switches ----

-- A row is never deleted, and only a lift changes it. An empty scope column matches anything.
CREATE TABLE kill_switches (
    id            TEXT PRIMARY KEY,
    tenant        TEXT NOT NULL,
    workflow      TEXT NOT NULL,
    version       TEXT NOT NULL,
    model         TEXT NOT NULL,
    tool          TEXT NOT NULL,
    action        TEXT NOT NULL,
    reason        TEXT NOT NULL,
    set_at        BIGINT NOT NULL,
    set_by        TEXT NOT NULL,
    set_by_tenant BOOLEAN NOT NULL,
    expires_at    BIGINT NOT NULL, -- 0: never
    lifted_at     BIGINT NOT NULL, -- 0: not lifted
    lifted_by     TEXT NOT NULL,
    lift_reason   TEXT NOT NULL,
    ends_at       BIGINT NOT NULL  -- the lift, else the expiry, else the largest BIGINT
) WITHOUT ROWID;
CREATE INDEX kill_switches_by_end ON kill_switches (ends_at);
CREATE INDEX kill_switches_by_time ON kill_switches (set_at, id);

-- ---- Gateway ----

-- The answers that the gateway has passed back, by which a request that names no run finds its own.
CREATE TABLE gateway_links (
    -- A digest of the answer or of its id, with the tenant.
    mark    TEXT NOT NULL,
    -- A digest of the history that it answered. For a history that the provider keeps, the key that asked.
    history TEXT NOT NULL,
    task_id TEXT NOT NULL,
    -- Set once the run has had its next answer.
    passed  BOOLEAN NOT NULL,
    -- The size of a history that the provider keeps.
    tokens  BIGINT NOT NULL,
    PRIMARY KEY (mark, history, task_id)
) WITHOUT ROWID;

-- Tenants share a provider's account, so a file or a conversation there belongs to the first that uses it.
CREATE TABLE gateway_owners (
    id     TEXT PRIMARY KEY,
    tenant TEXT NOT NULL
) WITHOUT ROWID;

-- ---- Costs ----

-- What admission checks a tenant's budget against.
CREATE TABLE tenant_days (
    tenant          TEXT NOT NULL,
    day             TEXT NOT NULL,
    spent_micros    BIGINT NOT NULL,
    reserved_micros BIGINT NOT NULL,
    PRIMARY KEY (tenant, day)
) WITHOUT ROWID;

-- Postings that cost_totals does not hold yet: one row for all those of a commit.
CREATE TABLE cost_log (
    id       TEXT PRIMARY KEY,
    postings BLOB NOT NULL
);

-- Whoever moves postings into cost_totals holds this table's one row.
CREATE TABLE cost_lock (
    id BIGINT PRIMARY KEY
);

-- Sums and histograms. No row refers to a task, so all of them outlive retention.
CREATE TABLE cost_totals (
    -- Which of step (1), model (2) and tool (4) tell the row's cells apart.
    cut      BIGINT NOT NULL,
    -- 'day', 'month', or with no tenant, workflow or version 'day of all'; and its first day, counted from 1970-01-01 in UTC.
    span     TEXT NOT NULL,
    day      BIGINT NOT NULL,
    tenant   TEXT NOT NULL,
    workflow TEXT NOT NULL,
    version  TEXT NOT NULL,
    cells    BLOB NOT NULL,
    PRIMARY KEY (cut, span, day, tenant, workflow, version)
);

-- The result of each `dizgin compare`: figures and run ids, no payloads.
CREATE TABLE comparisons (
    id     TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    report BLOB NOT NULL
);

-- ---- Nodes ----

-- The leases of the nodes that share a PostgreSQL database. A lease ends, for good, when its row is deleted.
CREATE TABLE nodes (
    id         TEXT PRIMARY KEY,
    -- By the database's clock. After it, any other node may delete the row.
    expires_at BIGINT NOT NULL,
    -- How many tasks the node had at work when it last renewed.
    tasks      BIGINT NOT NULL
) WITHOUT ROWID;

-- ---- Alerts ----

-- One row each time that an alert fires.
CREATE TABLE alerts (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    -- What it is about. It tells apart the alerts of one name.
    subject    TEXT NOT NULL,
    -- '' when its figures cover several tenants.
    tenant     TEXT NOT NULL,
    workflow   TEXT NOT NULL,
    version    TEXT NOT NULL,
    title      TEXT NOT NULL,
    message    TEXT NOT NULL,
    link       TEXT NOT NULL,
    fired_at   BIGINT NOT NULL,
    cleared_at BIGINT NOT NULL -- 0: firing
) WITHOUT ROWID;
CREATE UNIQUE INDEX alerts_firing ON alerts (name, subject) WHERE cleared_at = 0;

-- One row. Every change to alerts raises its revision, so a node that judged an older state changes nothing.
CREATE TABLE alert_revision (
    id       BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    at       BIGINT NOT NULL
);

-- Notices that a destination has yet to accept.
CREATE TABLE alert_outbox (
    -- A digest of the config entry, never its URL.
    destination TEXT NOT NULL,
    name        TEXT NOT NULL,
    subject     TEXT NOT NULL,
    revision    BIGINT NOT NULL,
    alert       BLOB NOT NULL,
    attempts    BIGINT NOT NULL,
    queued_at   BIGINT NOT NULL,
    due_at      BIGINT NOT NULL,
    PRIMARY KEY (destination, name, subject, revision)
);

-- Root runs by the minute, so that judging a window reads no run. Rows last 20 minutes.
CREATE TABLE alert_counts (
    minute   BIGINT NOT NULL,
    tenant   TEXT NOT NULL,
    guarded  BOOLEAN NOT NULL,
    workflow TEXT NOT NULL,
    version  TEXT NOT NULL,
    started  BIGINT NOT NULL,
    looped   BIGINT NOT NULL,
    -- The runs with an slo that ended, and those of them that took longer.
    timed    BIGINT NOT NULL,
    slow     BIGINT NOT NULL,
    PRIMARY KEY (minute, tenant, guarded, workflow, version)
) WITHOUT ROWID;
