-- +goose Up

-- The kill switch that holds the run or stopped it, or ''.
ALTER TABLE runs ADD COLUMN switch_id TEXT NOT NULL DEFAULT '';

-- Until now the id was only in the run's message: "Paused by kill switch ID: ..." or "Kill switch ID stopped ...".
UPDATE runs SET switch_id = substr(message, CASE WHEN waits_on = 'switch' THEN 23 ELSE 13 END, 23)
WHERE root_id = '' AND reason <> '' AND reason = 'kill_switch';

CREATE INDEX runs_by_switch ON runs (switch_id, id) WHERE root_id = '' AND switch_id <> '';
