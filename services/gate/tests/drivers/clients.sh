# shellcheck shell=bash disable=SC2154 # scripts/driver-drill sets the variables.
# The four clients, in one container. They log to $lab/run. The stack supplies $gates and attach_clients.

CLIENTS=devral-drivers-$$
declare -A PROGRAMS=(
  [psycopg]='python3 psycopg_client.py'
  [asyncpg]='python3 asyncpg_client.py'
  [jdbc]='java -XX:TieredStopAtLevel=1 -cp .:/usr/share/java/postgresql.jar JdbcClient'
  [pq]=./pq_client
)

build_clients() {
  local log
  choose_base
  say "Building devral-drivers"
  log=$(docker build -t devral-drivers --force-rm --network "${DEVRAL_BUILD_NETWORK:-default}" \
    ${DEVRAL_BASE_IMAGE:+--build-arg "BASE_IMAGE=$DEVRAL_BASE_IMAGE"} "$DRIVERS" 2>&1) ||
    die "$(tail -n 40 <<<"$log")"
}

start_clients() {
  local driver
  mkdir -p "$lab/run"
  echo "${gates[*]}" >"$lab/run/gates"
  attach_clients --detach --init --name "$CLIENTS" --user "$(id -u)" --volume "$lab/run:/drill" \
    --env PGUSER=app --env PGDATABASE=app devral-drivers sleep infinity
  for driver in "${!PROGRAMS[@]}"; do
    touch "$lab/run/$driver.log"
    docker exec --detach "$CLIENTS" sh -c \
      "${PROGRAMS[$driver]} /drill/stop ${gates[*]} >>/drill/$driver.log 2>/drill/$driver.stderr; touch /drill/$driver.done"
  done
}

# progressed TIME [SESSION]: each driver's sessions, but for that one, have gone twice through the workload since then.
progressed() {
  local driver
  for driver in "${!PROGRAMS[@]}"; do
    tail -n 600 "$lab/run/$driver.log" |
      awk -F '\t' -v since="$1" -v spared="${2:-0}" -v sessions="${#gates[@]}" -v driver="$driver" '
        $4 > since && $7 == "ok" { done[$1]++ }
        END { for (n = 1; n <= sessions; n++) if (n != spared && done[driver "-" n] < 8) { print driver "-" n; exit 1 } }' ||
      return
  done
}

stop_clients() {
  local driver
  touch "$lab/run/stop"
  for driver in "${!PROGRAMS[@]}"; do await 60 "$driver to stop" test -e "$lab/run/$driver.done"; done
}

judge() {
  docker exec "$CLIENTS" cat versions
  echo
  docker exec "$CLIENTS" python3 judge.py /drill
}

remove_clients() { docker rm --force "$CLIENTS" >/dev/null 2>&1; }
