-- +goose Up

-- The answers that the gate has held, by which the same request finds its answer again. The task's state says if it still stands.
CREATE TABLE gateway_held (
    -- A digest of the request, with the tenant and the key. A first request has a second row, for its opening.
    mark    TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    -- The model call that gave the answer.
    number  BIGINT NOT NULL
) WITHOUT ROWID;

-- What a history at the provider lacks because the gate changed an answer. The next request that uses it brings these items.
CREATE TABLE gateway_owed (
    -- A digest of the response's or the conversation's id, with the tenant.
    mark    TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    items   TEXT NOT NULL
) WITHOUT ROWID;
