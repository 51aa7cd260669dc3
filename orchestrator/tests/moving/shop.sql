-- One of each thing that a copy could lose. The names need quoting wherever a name can go.
CREATE ROLE "o'wner ""x""" LOGIN PASSWORD 'p@ss:word' CREATEDB CONNECTION LIMIT 7 VALID UNTIL '2999-01-01';
CREATE ROLE readers;
CREATE ROLE reader LOGIN PASSWORD 'reads' IN ROLE readers, pg_monitor;
COMMENT ON ROLE readers IS 'may look';
ALTER ROLE reader SET search_path = "my schema", public;
CREATE DATABASE "dbname=x 'y" OWNER "o'wner ""x""" TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C' ENCODING 'LATIN1';
REVOKE CONNECT ON DATABASE "dbname=x 'y" FROM PUBLIC;
GRANT CONNECT ON DATABASE "dbname=x 'y" TO readers;
ALTER DATABASE "dbname=x 'y" SET work_mem = '7MB';

CREATE EXTENSION citext;
CREATE SCHEMA "my schema" AUTHORIZATION "o'wner ""x""";
GRANT USAGE ON SCHEMA "my schema" TO readers;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE "my schema".words (id serial PRIMARY KEY, word text, price money, tag citext, moods mood[],
  stems tsvector GENERATED ALWAYS AS (to_tsvector('english', word)) STORED);
INSERT INTO "my schema".words (word, price, tag, moods)
  SELECT word, 12.34, word, '{glad}' FROM unnest('{Zoo, apple, Éclair, Banana, The running dogs}'::text[]) word;
GRANT SELECT (id, word) ON "my schema".words TO readers;
ALTER DEFAULT PRIVILEGES IN SCHEMA "my schema" GRANT SELECT ON TABLES TO readers;
CREATE MATERIALIZED VIEW stems AS SELECT to_tsvector(word) FROM "my schema".words;

-- Large enough for a process each: one in binary, and one as text.
CREATE TABLE "Big*" (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, note text, at timestamptz, half float8);
ALTER TABLE "Big*" DROP gone;
INSERT INTO "Big*" (note, at, half)
  SELECT repeat(md5(n::text), 8) || E'\\.\n\t', '2020-01-01Z'::timestamptz + n * interval '1 s', n / 3.0 FROM generate_series(1, 30000) n;
CREATE TABLE "Big" (id int REFERENCES "Big*");
INSERT INTO "Big" VALUES (1);
CREATE TABLE events (id int, mood mood, span interval, note text) PARTITION BY RANGE (id);
CREATE TABLE events_1 PARTITION OF events DEFAULT;
INSERT INTO events SELECT n, 'sad', '-1 day +2 hours', repeat(md5(n::text), 9) FROM generate_series(1, 30000) n;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON events TO readers USING (id < 3);
GRANT SELECT ON events TO readers;

CREATE TABLE "system_user" ("system_user" serial);
CREATE SEQUENCE unused START 5;
SELECT lo_from_bytea(7001, 'picture');
GRANT SELECT ON LARGE OBJECT 7001 TO readers;
CREATE FUNCTION stamp() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE EVENT TRIGGER stamp ON ddl_command_end EXECUTE FUNCTION stamp();

\connect -reuse-previous=on "dbname='dbname=x \'y' client_encoding=UTF8"
CREATE TABLE old AS SELECT 'déjà' AS word;
