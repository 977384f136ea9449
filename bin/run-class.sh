#!/usr/bin/env bash
# Runs the package's binary, the one executable in lib/, with the given arguments.
set -euo pipefail

base=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

binary=
for file in "$base"/lib/*; do
  if [[ -f $file && -x $file && $file != *.conf && $file != *.so* ]]; then
    binary=$file
    break
  fi
done
if [[ -z $binary ]]; then
  echo "error: no executable in $base/lib. Build the package with 'grete package'" >&2
  exit 126
fi

# The loader's own complaints would not say what the package needs and what this machine has.
if [[ -f $base/lib/platform.conf ]]; then
  read -r machine glibc <"$base/lib/platform.conf"
  here=$(uname -m)
  libc=$(getconf GNU_LIBC_VERSION 2>/dev/null || echo "no glibc")
  if [[ $machine != "$here" ]] || { [[ -n $glibc ]] && ! printf 'glibc %s\n%s\n' "$glibc" "${libc#no }" | sort -CV; }; then
    echo "error: the package needs $machine${glibc:+ with glibc $glibc or newer}, but $HOSTNAME is $here with $libc" >&2
    exit 126
  fi
fi

if [[ -z ${HADOOP_CONF_DIR:-}${YARN_CONF_DIR:-}${HADOOP_HOME:-}${HADOOP_YARN_HOME:-} ]]; then
  export HADOOP_YARN_HOME=${HOME:-}/.samza
fi

# lib/log.conf holds a log filter, such as "info" or "warn,grete_kafka=debug".
if [[ -z ${GRETE_LOG:-} && -f $base/lib/log.conf ]]; then
  GRETE_LOG=$(sed '/^[[:space:]]*#/d' "$base/lib/log.conf" | tr -d '[:space:]')
  export GRETE_LOG
fi

# Each malloc arena maps 64 MiB, which YARN may count against the container's memory.
if [[ -n ${SAMZA_CONTAINER_NAME:-} ]]; then
  export MALLOC_ARENA_MAX=${GRETE_MALLOC_ARENAS:-2}
fi

exec "$binary" "$@"
