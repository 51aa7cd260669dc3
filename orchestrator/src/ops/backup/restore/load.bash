# shellcheck shell=bash
# Loads a backup into a transaction, and leaves the commit to the orchestrator.
#
# Standard input is the backup, in parts that each start with their length and end with an empty one, and
# then psql's last commands. Those are read only once all is loaded, so an orchestrator that has gone by
# then commits nothing. Arguments after the fourth are pg_restore's.
set -o pipefail
database=$1 opening=$2 closing=$3
export PGAPPNAME=$4
options=("${@:5}")
# Should the file end the transaction, what follows in it can write nothing.
export PGOPTIONS='-c default_transaction_read_only=on -c client_min_messages=error'

# Without --single-transaction, pg_restore commits around large objects. With it, it commits once,
# in its last lines. This matches only at the very end of the stream, where no data can be.
without_last_commit() {
  perl -e '
    binmode STDIN; binmode STDOUT;
    my $held = "";
    while (read STDIN, $held, 65536, length $held) {
      print substr $held, 0, -512, "" if length $held > 512;
    }
    $held =~ s/COMMIT;(\n+--\n-- PostgreSQL database dump complete\n--\n+(\\unrestrict \w+\n+)?)\z/$1/ or exit 1;
    print $held;
  '
}

# It reads no byte past the last part.
join_parts() {
  perl -e '
    binmode STDOUT;
    sub take { my $got = ""; sysread STDIN, $got, $_[0] - length $got, length $got or exit 1 while length $got < $_[0]; $got }
    while (my $length = unpack "N", take(4)) { print take($length) }
  '
}

statements() {
  join_parts |
    { pg_restore --single-transaction --file=- "${options[@]}" && cat >/dev/null; } |
    without_last_commit &&
    echo "SET devral.read_whole = on;"
}

{
  statements | psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 --output=/dev/null --dbname="$database" \
    --command="$opening" --file=/dev/fd/4 --command="$closing" --command='\echo loaded' --file=- 4<&0 <&3
} 3<&0
