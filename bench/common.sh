# shellcheck shell=bash disable=SC2034
# Sourced by the benchmarks.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
programs=${CARGO_TARGET_DIR:-$repository/target}/release
grid=${GRID_DIR:-${TMPDIR:-/tmp}/grete-grid}
hadoop=$repository/tests/grid/hadoop-grid
kafka=$repository/tests/grid/kafka-grid
rounds=${ROUNDS:-3}

die() { echo "${0##*/}: $*" >&2; exit 1; }
now() { date +%s%3N; }

# The script's opening comment is its help.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2; exit 2; }

build_programs() { cargo build --quiet --release --manifest-path "$repository/Cargo.toml" --workspace --bins; }

# start_afresh NAME: gives the benchmark an empty folder, as $work.
start_afresh() {
  work=$grid/$1
  export XDG_STATE_HOME=$work/state
  rm -rf "$work"
  mkdir -p "$work"
}

# note WHAT NUMBER: one round's figure.
note() { echo "$1: $2" | tee -a "$work/results" >&2; }

# clock WHAT COMMAND...: notes how many seconds a command takes.
clock() {
  local since
  since=$(now)
  "${@:2}" || die "$1 failed"
  note "$1 (s)" "$(awk "BEGIN { print ($(now) - $since) / 1000 }")"
}

medians() {
  sort -t: -k1,1 -k2n "$work/results" | awk -F': ' '
    { values[$1, ++count[$1]] = $2 }
    END { for (what in count) print what ": median " values[what, int((count[what] + 1) / 2)] " of " count[what] }' | sort
}

# text MEGABYTES: lines of ten words from 50,000, whose frequency falls with their rank. It repeats after 10 MB.
text() {
  [[ -f $work/text-sample ]] || awk 'BEGIN {
    for (x = 1; n++ < 1250000; ) { x = x * 16807 % 2147483647; printf "w%06d%s", 50000 ^ (x / 2147483647), n % 10 ? " " : "\n" }
  }' >"$work/text-sample"
  for ((sent = 0; sent < $1; sent += 10)); do cat "$work/text-sample"; done
}
