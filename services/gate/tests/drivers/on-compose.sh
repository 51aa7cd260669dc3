# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with scripts/driver-drill.
# The stack of the driver drill, on Compose: three nodes and one gate.

need_compose

DEFAULT_PLAN=(switchover=20 crash=20 partition=3 double=3)
PROJECT=devral-driver-drill-$$
NODES=(store-1 store-2 store-3)
gates=(gate gate gate)
DEVRAL_APP_PASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export DEVRAL_APP_PASSWORD DEVRAL_DB_PORT=0

compose() { docker compose -p "$PROJECT" -f compose.yaml --env-file /dev/null "$@"; }
devral() { "$devral" -p "$PROJECT" -f compose.yaml --env-file /dev/null "$@"; }
container() { echo "$PROJECT-$1-1"; }

start_stack() { compose up --detach --no-build gate "${NODES[@]}" >"$lab/up.log" 2>&1 || fail "$(<"$lab/up.log")"; }
save_logs() { compose logs --no-color --timestamps >"$lab/stack.log"; }
remove_stack() { compose down --volumes --timeout 0 >/dev/null 2>&1; }

attach_clients() {
  PGPASSWORD=$DEVRAL_APP_PASSWORD docker run --network "${PROJECT}_default" \
    --env PGPASSWORD --env PGPORT=5432 --env PGSSLMODE=disable "$@" >/dev/null
}

# superuser NODE SQL
superuser() { docker exec "$(container "$1")" psql app --command "$2"; }

gates_ready() { docker exec "$(container gate)" devral-gate probe /readyz; }
gate_metrics() { docker exec "$(container gate)" devral-gate probe /metrics; }

kill_node() { docker kill "$(container "$1")" >/dev/null; }
start_node() { docker start "$(container "$1")" >/dev/null; }

isolate() { devral partition "$1" >"$lab/partition.log" 2>&1 || fail "$(<"$lab/partition.log")"; }
reconnect() { devral heal >"$lab/partition.log" 2>&1 || fail "$(<"$lab/partition.log")"; }

# No gate is cut off with a node.
session_beside() { echo 0; }

# successor PRIMARY: names the next one as soon as it serves. `devral status` would be too slow.
successor() {
  local node standbys=()
  for node in "${NODES[@]}"; do [ "$node" = "$1" ] || standbys+=("$node"); done
  # shellcheck disable=SC2016 # The inner shell expands these.
  docker exec "$(container gate)" timeout 60 bash -c '
    while sleep 0.01; do
      for node; do
        { printf "GET /metrics HTTP/1.0\r\n\r\n" >&0 && grep -q "^devral_store_role.*\"primary\"} 1"; } <>"/dev/tcp/$node/9180" &&
          echo "$node" && exit
      done
    done' watch "${standbys[@]}"
}
