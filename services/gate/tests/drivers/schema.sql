-- No unique constraint: a write that runs twice must leave two rows.
CREATE TABLE writes (
    id bigint NOT NULL,
    session text NOT NULL DEFAULT current_setting('drill.session'),
    -- Differs between two runs of one statement, so an answer shows which run it came from.
    token text NOT NULL DEFAULT md5(random()::text)
);
CREATE INDEX ON writes (session, id);
GRANT ALL ON writes TO app;
