-- +goose Up

-- The conversations that were made at a provider through the gateway. Only these can be read or changed through it.
CREATE TABLE gateway_conversations (
    -- A digest of the provider's id.
    id        TEXT PRIMARY KEY,
    tenant    TEXT NOT NULL,
    -- The items added since a model last read it: their likely tokens, a bound on those, and the documents that they refer to.
    tokens    BIGINT NOT NULL,
    most      BIGINT NOT NULL,
    documents BIGINT NOT NULL
) WITHOUT ROWID;
