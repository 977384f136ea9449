CREATE TABLE streams (
    name       TEXT PRIMARY KEY,
    identity   TEXT NOT NULL,
    purpose    TEXT NOT NULL,
    partitions INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE partitions (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    stream       TEXT NOT NULL,
    number       INTEGER NOT NULL,
    start_offset INTEGER NOT NULL DEFAULT 0,
    end_offset   INTEGER NOT NULL DEFAULT 0,
    -- Compaction has left one record per key before clean_offset, in clean_bytes. dirty_bytes came after it.
    clean_offset INTEGER NOT NULL DEFAULT 0,
    clean_bytes  INTEGER NOT NULL DEFAULT 0,
    dirty_bytes  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (stream, number)
) STRICT;

-- Committed record batches, in Kafka's format. The columns hold the offsets; the bytes do not.
CREATE TABLE batches (
    partition   INTEGER NOT NULL,
    base_offset INTEGER NOT NULL,
    next_offset INTEGER NOT NULL,
    max_time    INTEGER NOT NULL,
    written_at  INTEGER NOT NULL,
    bytes       BLOB NOT NULL,
    UNIQUE (partition, next_offset)
) STRICT;

-- Only the writer that knows the token may commit under a transactional id.
CREATE TABLE holders (
    id      TEXT PRIMARY KEY,
    token   INTEGER NOT NULL,
    used_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
