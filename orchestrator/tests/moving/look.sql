-- What must read the same before and after shop.sql's data has moved.
SET timezone = UTC;
SELECT string_agg(word, ' ' ORDER BY word), sum(price), count(*) FILTER (WHERE tag = 'ZOO') FROM "my schema".words;
SELECT word FROM "my schema".words WHERE to_tsvector(word) @@ plainto_tsquery('run dog');
SELECT * FROM stems;
SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM "Big*" t;
SELECT md5(string_agg(t::text, '' ORDER BY id)), (SELECT count(*) FROM "Big") FROM events t;
SELECT schemaname, sequencename, last_value FROM pg_sequences WHERE schemaname NOT IN ('tiger', 'topology') ORDER BY 1, 2;
SELECT oid, lo_get(oid), lomacl FROM pg_largeobject_metadata;
SELECT relname, pg_get_userbyid(relowner), has_table_privilege('reader', oid, 'SELECT'), has_any_column_privilege('reader', oid, 'SELECT')
  FROM pg_class WHERE relname IN ('words', 'events', 'Big') ORDER BY 1;
SELECT defaclacl FROM pg_default_acl;
SELECT polname FROM pg_policy UNION ALL SELECT evtname FROM pg_event_trigger;
SELECT rolname, rolcanlogin, rolcreatedb, rolconnlimit, rolvaliduntil > now(), rolconfig, shobj_description(oid, 'pg_authid'),
  pg_has_role(oid, 'pg_monitor', 'USAGE') FROM pg_roles WHERE rolname ~ '^(o''wner|reader)' ORDER BY 1;
SELECT datname, pg_get_userbyid(datdba), encoding, datcollate, has_database_privilege('reader', oid, 'CONNECT'),
  has_database_privilege('public', oid, 'CONNECT') FROM pg_database WHERE datname ~ '^dbname';
\connect -reuse-previous=on "dbname='dbname=x \'y' client_encoding=UTF8"
SELECT word, current_setting('work_mem') FROM old;
