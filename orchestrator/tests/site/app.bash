# shellcheck shell=bash
# An app that is not ours. socat runs it for each connection.

read -r _ path _ || exit
headers=
while read -r line && [ "$line" != $'\r' ]; do headers+=$line$'\n'; done

answer() { printf 'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %s\r\n\r\n%s' "$1" "$2"; }

case $path in
  /socket)
    printf 'HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n'
    cat
    ;;
  /events)
    answer text/event-stream $'data: first\n\n'
    cat >/dev/null
    ;;
  /stats) answer text/plain $'shop_orders 7\n' ;;
  *) answer text/plain "${headers}served-by: $HOSTNAME"$'\n' ;;
esac
