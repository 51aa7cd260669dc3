# shellcheck shell=bash
# Runs the scripts in folder $1, on a server with the configuration $2 that only this container reaches.
# Each step's name goes to standard output, and all else to the node's log.
set -eo pipefail
folder=$1 configuration=$2
exec 3>&1 >&2
step() { echo "$1" >&3 && echo "init scripts: $1"; }

# What scripts that were written for the official image expect to find.
export POSTGRES_USER=app POSTGRES_DB=app PGUSER=app PGDATABASE=app
psql=(psql --no-psqlrc --no-password --set=ON_ERROR_STOP=1)
docker_process_sql() { "${psql[@]}" "$@"; }

step "the start of PostgreSQL"
echo "local all all trust" >/tmp/init_hba.conf
pg_ctl start --silent --timeout=600 --options="-F -c config_file=$configuration -c hba_file=/tmp/init_hba.conf \
  -c listen_addresses= -c synchronous_standby_names=" 3>&-
"${psql[@]}" --quiet --username=postgres --command='ALTER ROLE app SUPERUSER'

# A sourced script has a subshell, so that an `exit` ends only that one.
for file in "$folder"/*; do
  step "$file"
  [ -r "$file" ] || { echo "$file cannot be read by the node's user, uid $UID: chmod a+r it" && exit 1; }
  # shellcheck source=/dev/null
  case $file in
    *.sh)
      if grep -q $'\r$' "$file"; then
        (source <(sed '1s/^\xef\xbb\xbf//; s/\r$//' "$file"))
      elif [ -x "$file" ]; then
        "$file"
      else
        (source "$file")
      fi
      ;;
    *.sql) "${psql[@]}" --file="$file" ;;
    *.sql.gz) gzip --decompress <"$file" | "${psql[@]}" ;;
    *.sql.xz) xz --decompress <"$file" | "${psql[@]}" ;;
    *.sql.zst) zstd --decompress <"$file" | "${psql[@]}" ;;
    *) echo "skipped: its name does not end in .sh, .sql, .sql.gz, .sql.xz or .sql.zst" ;;
  esac 3>&-
done

step "the stop of PostgreSQL"
psql --no-psqlrc --quiet --username=postgres --dbname=postgres --command='ALTER ROLE app NOSUPERUSER'
pg_ctl stop --silent --timeout=600
