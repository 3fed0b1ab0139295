-- Times are microseconds since 1970. Money is picodollars: as decimal text, or split into
-- *_micros and *_picos where SQL adds it up.

CREATE TABLE counters (name $text PRIMARY KEY, value BIGINT NOT NULL) $keyed;
INSERT INTO counters VALUES ('key_changes', 0), ('rolled_up', 0), ('probes', 0);

CREATE TABLE secrets (name $text PRIMARY KEY, value $blob NOT NULL);

CREATE TABLE tenants (name $text PRIMARY KEY, created BIGINT NOT NULL);

CREATE TABLE keys (
    id $text PRIMARY KEY,
    digest $blob NOT NULL UNIQUE,
    tenant $text NOT NULL,
    hint $text NOT NULL,
    terms $text NOT NULL,
    created BIGINT NOT NULL,
    revoked BIGINT
);
CREATE INDEX keys_by_tenant ON keys (tenant, id);

-- The running totals of each tenant, by name, and of each key, by id.
CREATE TABLE accounts (
    id $text PRIMARY KEY,
    credited $text NOT NULL DEFAULT '0',
    spent $text NOT NULL DEFAULT '0',
    held $text NOT NULL DEFAULT '0',
    holds BIGINT NOT NULL DEFAULT 0,
    day BIGINT NOT NULL DEFAULT 0,
    day_spent $text NOT NULL DEFAULT '0',
    month_spent $text NOT NULL DEFAULT '0',
    day_unbilled $text NOT NULL DEFAULT '0',
    allowance $text NOT NULL DEFAULT '0',
    recent $text NOT NULL DEFAULT ''
) $keyed;

CREATE TABLE credits (
    seq $serial,
    at BIGINT NOT NULL,
    tenant $text NOT NULL,
    amount $text NOT NULL,
    idempotency_key $text,
    UNIQUE (tenant, idempotency_key)
);
APPEND ONLY credits;

CREATE TABLE holds (
    request $text PRIMARY KEY,
    tenant $text NOT NULL,
    key_id $text NOT NULL,
    model $text NOT NULL,
    api $text NOT NULL,
    amount $text NOT NULL,
    tokens BIGINT NOT NULL,
    at BIGINT NOT NULL,
    expires BIGINT NOT NULL
) $keyed;

-- One row for each finished request. A late ending adds a revision. Releases have no meters.
CREATE TABLE entries (
    seq $serial,
    request $text NOT NULL,
    revision BIGINT NOT NULL,
    at BIGINT NOT NULL,
    tenant $text NOT NULL,
    key_id $text NOT NULL,
    model $text NOT NULL,
    api $text NOT NULL,
    provider $text NOT NULL,
    outcome $text NOT NULL,
    status BIGINT NOT NULL,
    duration_ms BIGINT,
    first_token_ms BIGINT,
    held $text NOT NULL,
    cost_micros BIGINT NOT NULL,
    cost_picos BIGINT NOT NULL,
    unbilled_micros BIGINT NOT NULL,
    unbilled_picos BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    meters $text
);
CREATE UNIQUE INDEX entries_by_request ON entries (request, revision);
CREATE INDEX entries_by_key ON entries (key_id, request);
CREATE INDEX entries_by_tenant ON entries (tenant, request);
-- These two cost an ordinary request nothing.
CREATE INDEX entries_by_outcome ON entries (outcome, request) WHERE outcome <> 'ok';
CREATE INDEX entries_released ON entries (request) WHERE meters IS NULL;
APPEND ONLY entries;

-- Sums of the entries up to the counter rolled_up.
CREATE TABLE rollups (
    hour BIGINT NOT NULL,
    tenant $text NOT NULL,
    key_id $text NOT NULL,
    model $text NOT NULL,
    requests BIGINT NOT NULL,
    blocked BIGINT NOT NULL,
    cancelled BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    refused BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cost_micros BIGINT NOT NULL,
    cost_picos BIGINT NOT NULL,
    unbilled_micros BIGINT NOT NULL,
    unbilled_picos BIGINT NOT NULL,
    durations BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    first_tokens BIGINT NOT NULL,
    first_token_ms BIGINT NOT NULL,
    PRIMARY KEY (hour, tenant, key_id, model)
) $keyed;
CREATE INDEX rollups_by_tenant ON rollups (tenant, hour);
CREATE INDEX rollups_by_key ON rollups (key_id, hour);

CREATE TABLE findings (
    request $text NOT NULL,
    config $text NOT NULL,
    stage $text NOT NULL,
    check_name $text NOT NULL,
    label $text NOT NULL,
    action $text NOT NULL,
    tenant $text NOT NULL,
    key_id $text NOT NULL,
    model $text NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (request, config, stage, check_name, label, action)
) $keyed;
CREATE INDEX findings_by_tenant ON findings (tenant, request);
CREATE INDEX findings_by_key ON findings (key_id, request);

CREATE TABLE audit (
    seq $serial,
    at BIGINT NOT NULL,
    actor $text NOT NULL,
    action $text NOT NULL,
    tenant $text NOT NULL,
    detail $text NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant, seq);
APPEND ONLY audit;

-- Provider-side ids, and whose they are.
CREATE TABLE owned (
    tenant $text NOT NULL,
    name $text NOT NULL,
    target $text NOT NULL,
    tokens BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
) $keyed;
CREATE INDEX owned_by_expiry ON owned (expires);

-- Sealed reasoning that a provider will want back.
CREATE TABLE kept (
    tenant $text NOT NULL,
    name $text NOT NULL,
    expires BIGINT NOT NULL,
    value $blob NOT NULL,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX kept_by_expiry ON kept (expires);
