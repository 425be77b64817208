-- +goose Up

-- Set on a key whose maker asked for every tenant, which tells it from one that was merely given none.
ALTER TABLE api_keys ADD COLUMN all_tenants BOOLEAN NOT NULL DEFAULT FALSE;

-- When a key other than its starter first added to a guarded run, or 0.
ALTER TABLE runs ADD COLUMN shared_at BIGINT NOT NULL DEFAULT 0;
