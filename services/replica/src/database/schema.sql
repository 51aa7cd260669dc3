-- Replicas that start together take turns, and all but the first find the table there.
DO $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('devral loans schema'));
    CREATE TABLE loans (
        id bigserial PRIMARY KEY,
        book_id bigint NOT NULL CHECK (book_id > 0),
        member_id bigint NOT NULL CHECK (member_id > 0),
        branch_id bigint NOT NULL CHECK (branch_id > 0),
        idempotency_key text UNIQUE,
        lent_at timestamptz NOT NULL DEFAULT now(),
        returned_at timestamptz
    );
    CREATE UNIQUE INDEX loans_one_open_per_book ON loans (book_id) WHERE returned_at IS NULL;
    COMMENT ON TABLE loans IS 'devral loans, schema version 1';
EXCEPTION WHEN duplicate_table THEN
    NULL;
END
$$;
