-- +goose Up

-- For a short first answer, a digest of the system prompt, or else ''.
ALTER TABLE gateway_links ADD COLUMN role TEXT NOT NULL DEFAULT '';

-- What the gateway's answers said, by which a request finds its run when it has rewritten its history or begins afresh.
CREATE TABLE gateway_sayings (
    -- A digest of a whole answer, or of how one of its lines begins, with the tenant and the key.
    mark     TEXT NOT NULL,
    given_at BIGINT NOT NULL,
    task_id  TEXT NOT NULL,
    -- Digests of the history that it answered, or of the whole line.
    proof    TEXT NOT NULL,
    PRIMARY KEY (mark, given_at, task_id, proof)
) WITHOUT ROWID;
