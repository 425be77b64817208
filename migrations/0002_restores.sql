-- +goose Up

-- Which of its task's writes with the same tool and arguments this is. It is 0 under a business key.
ALTER TABLE effects ADD COLUMN occurrence BIGINT NOT NULL DEFAULT 0;
CREATE INDEX effects_by_call ON effects (task_id, args, tool, occurrence) WHERE status = 'succeeded' AND occurrence > 0;

-- At most one row: where the database was last served, or that it is a backup. A backup of an older schema has the table already.
CREATE TABLE IF NOT EXISTS home (
    place TEXT NOT NULL
);

-- The tasks that could still write when a restored backup was taken, and when that backup was first served.
CREATE TABLE restored_tasks (
    id TEXT PRIMARY KEY,
    at BIGINT NOT NULL
) WITHOUT ROWID;
