# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with scripts/driver-drill.
# The stack of the driver drill, on the hosts of scripts/swarm-hosts: a node and a gate on each, with TLS.

[ "$(id -u)" = 0 ] || die "Network namespaces need root: run this with sudo, and give --devral."
have dockerd || die "dockerd is missing: this needs a Linux machine with Docker Engine itself."
need_command ip iproute2
need_command pgrep procps

DEFAULT_PLAN=(switchover=3 crash=10 partition=2)
gates=()
# The host that devral talks to. It is never one that is cut off.
manager=1

devral() { DOCKER_HOST="unix://$lab/$manager/docker.sock" "$devral" -p devral "$@"; }

# inside HOST SERVICE COMMAND...
inside() { on "$1" exec "$(on "$1" ps --quiet --filter "name=devral_$2")" "${@:3}"; }

start_stack() {
  local host names=()
  make_switch
  for host in "${HOSTS[@]}"; do
    power_on "$host"
    gates+=("$(address "$host")")
    names+=(--name "$(address "$host")")
  done
  load_images "$store_image"
  form_swarm
  "$devral" certs "$lab/secrets" --passwords "${names[@]}" >/dev/null
  DEVRAL_SECRETS_DIR=$lab/secrets on 1 stack deploy --detach --resolve-image never --compose-file compose/swarm.yaml devral >/dev/null
  on 1 service rm devral_{distributor,replica,prometheus} >/dev/null
}

save_logs() {
  local host container
  for host in "${!power[@]}"; do
    for container in $(on "$host" ps --all --format '{{.Names}}'); do
      on "$host" logs --timestamps "$container" >"$lab/$host/$container.log" 2>&1
    done
  done
}

remove_stack() {
  remove_hosts
  rm -rf "$lab/secrets"
}

# The clients are a fourth machine on the switch, and use the gates' published ports.
attach_clients() {
  local pid
  cp "$lab/secrets/ca.crt" "$lab/run"
  PGPASSWORD=$(<"$lab/secrets/password") docker run --network none --env PGPASSWORD --env PGPORT=6432 \
    --env PGSSLMODE=verify-full --env PGSSLROOTCERT=/drill/ca.crt "$@" >/dev/null
  pid=$(docker inspect --format '{{.State.Pid}}' "$CLIENTS")
  outside ip link add clients up master switch type veth peer name eth0 netns "$pid"
  nsenter --target "$pid" --net ip address add "$(address 100)/24" dev eth0
  nsenter --target "$pid" --net ip link set eth0 up
}

# superuser NODE SQL
superuser() { inside "${1#store-}" "$1" psql app --command "$2"; }

ask_gates() {
  local host
  for host in "${HOSTS[@]}"; do inside "$host" gate devral-gate probe "$1" || return; done
}
gates_ready() { ask_gates /readyz; }
gate_metrics() { ask_gates /metrics; }

kill_node() { on "${1#store-}" kill "$(on "${1#store-}" ps --quiet --filter "name=devral_$1")" >/dev/null; }
# Swarm starts another task by itself.
start_node() { :; }

isolate() {
  manager=$((${1#store-} % ${#HOSTS[@]} + 1))
  unplug "${1#store-}"
}
reconnect() { plug "${1#store-}"; }

# Session N of each driver uses host N's gate.
session_beside() { echo "${1#store-}"; }
