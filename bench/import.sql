-- With pgbench's tables at scale 70, about 2 GB: half narrow rows, and half like an app's.
SELECT format($$
  CREATE TABLE %1$I AS SELECT n::bigint AS id, md5(n::text)::uuid AS owner, now() - n * interval '1 s' AS at,
    (n * 1.37)::numeric(12, 2) AS amount, jsonb_build_object('n', n, 'tag', md5((n %% 100)::text)) AS data,
    repeat(md5(n::text), 5) AS body FROM generate_series(1, 950000) n;
  ALTER TABLE %1$I ADD PRIMARY KEY (id);
  CREATE INDEX ON %1$I (at)$$, name)
FROM unnest('{orders, events, messages}'::text[]) name \gexec
VACUUM ANALYZE;
CHECKPOINT;
