# shellcheck shell=bash
# A PostgreSQL server on loopback, with its default settings.

# as_server PROGRAM ARGUMENT...: the server does not run as root, and Debian keeps its programs off the path.
as_server() {
  local folders=(/usr/lib/postgresql/*/bin) user=()
  ((EUID)) || user=(setpriv --reuid postgres --regid postgres --clear-groups)
  (cd "$database" && PATH=$PATH:${folders[-1]} "${user[@]}" "$@" >/dev/null)
}

# Sets the variables by which psql finds it.
start_database() {
  database=$(mktemp -d)
  export PGHOST=127.0.0.1 PGPORT=$((${KAFKA_PORT:-9092} + 9)) PGUSER=race PGDATABASE=postgres PGPASSWORD=$SRANDOM$SRANDOM
  echo "$PGPASSWORD" >"$database/password"
  ((EUID)) || chown -R postgres "$database"
  as_server initdb -D data -U race -E UTF8 --no-locale --no-sync --auth scram-sha-256 --pwfile password
  as_server pg_ctl start -D data -l log -o "-h $PGHOST -p $PGPORT -k $database"
}

stop_database() {
  [[ -d ${database:-} ]] || return 0
  as_server pg_ctl stop -D data -m immediate
  rm -rf "$database"
}
