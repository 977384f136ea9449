-- The scripts that `race --sql` runs, on Grete and on Flink. Flink also reads what follows `flink:` in a comment.
--
-- Each is put after the settings below and tests/sql/nexmark-tables.sql. QUERY is the one of its name in
-- tests/sql/suite/nexmark.sql. The tables are those of Nexmark's suite, with Kafka in place of its blackhole.
-- Where a tie lets an engine choose among rows, `compare` names the columns that the choice does not touch.

-- == settings
SET 'table.local-time-zone' = 'UTC';
-- flink: SET 'table.exec.mini-batch.enabled' = 'true';
-- flink: SET 'table.exec.mini-batch.allow-latency' = '2s';
-- flink: SET 'table.exec.mini-batch.size' = '50000';
-- flink: SET 'table.optimizer.distinct-agg.split.enabled' = 'true';
-- flink: SET 'execution.checkpointing.interval' = '180 s';

-- == q0
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra VARCHAR) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q1
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), `dateTime` TIMESTAMP(3), extra VARCHAR) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q2
CREATE TABLE sink (auction BIGINT, price BIGINT) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q3
CREATE TABLE sink (name VARCHAR, city VARCHAR, state VARCHAR, id BIGINT) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q4
CREATE TABLE sink (id BIGINT PRIMARY KEY NOT ENFORCED, final BIGINT) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q5
CREATE TABLE sink (auction BIGINT, num BIGINT) WITH (${CHANGES});
INSERT INTO sink ${QUERY};

-- == q7
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra VARCHAR) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q8
CREATE TABLE sink (id BIGINT, name VARCHAR, stime TIMESTAMP(3)) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q9
CREATE TABLE sink (id BIGINT PRIMARY KEY NOT ENFORCED, itemName VARCHAR, description VARCHAR, initialBid BIGINT, reserve BIGINT,
  `dateTime` TIMESTAMP(3), expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra VARCHAR, auction BIGINT, bidder BIGINT,
  price BIGINT, bid_dateTime TIMESTAMP(3), bid_extra VARCHAR) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q10
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), extra VARCHAR, dt STRING, hm STRING)
PARTITIONED BY (dt, hm) WITH (${FOLDER}, 'format' = 'csv', 'sink.partition-commit.trigger' = 'partition-time',
  'sink.partition-commit.delay' = '1 min', 'sink.partition-commit.policy.kind' = 'success-file',
  'partition.time-extractor.timestamp-pattern' = '$dt $hm:00',
  'sink.rolling-policy.rollover-interval' = '1min', 'sink.rolling-policy.check-interval' = '1min');
INSERT INTO sink ${QUERY};

-- == q11
CREATE TABLE sink (bidder BIGINT, bid_count BIGINT, starttime TIMESTAMP(3), endtime TIMESTAMP(3)) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q12
-- flink: SET 'execution.checkpointing.interval' = '2 s';
CREATE TABLE sink (bidder BIGINT, bid_count BIGINT, starttime TIMESTAMP(3), endtime TIMESTAMP(3)) WITH (${APPENDS});
CREATE VIEW B AS SELECT *, PROCTIME() as p_time FROM bid;
INSERT INTO sink SELECT bidder, count(*) as bid_count, window_start AS starttime, window_end AS endtime
FROM TABLE(TUMBLE(TABLE B, DESCRIPTOR(p_time), INTERVAL '10' SECOND)) GROUP BY bidder, window_start, window_end;

-- == q13
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, `dateTime` TIMESTAMP(3), `value` VARCHAR) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q14
CREATE FUNCTION count_char AS 'CountChar';
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), bidTimeType VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR,
  c_counts BIGINT) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q15
CREATE TABLE sink (`day` VARCHAR PRIMARY KEY NOT ENFORCED, total_bids BIGINT, rank1_bids BIGINT, rank2_bids BIGINT, rank3_bids BIGINT,
  total_bidders BIGINT, rank1_bidders BIGINT, rank2_bidders BIGINT, rank3_bidders BIGINT,
  total_auctions BIGINT, rank1_auctions BIGINT, rank2_auctions BIGINT, rank3_auctions BIGINT) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q16
CREATE TABLE sink (channel VARCHAR, `day` VARCHAR, `minute` VARCHAR, total_bids BIGINT, rank1_bids BIGINT, rank2_bids BIGINT,
  rank3_bids BIGINT, total_bidders BIGINT, rank1_bidders BIGINT, rank2_bidders BIGINT, rank3_bidders BIGINT, total_auctions BIGINT,
  rank1_auctions BIGINT, rank2_auctions BIGINT, rank3_auctions BIGINT, PRIMARY KEY (channel, `day`) NOT ENFORCED) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q17
CREATE TABLE sink (auction BIGINT, `day` VARCHAR, total_bids BIGINT, rank1_bids BIGINT, rank2_bids BIGINT, rank3_bids BIGINT,
  min_price BIGINT, max_price BIGINT, avg_price BIGINT, sum_price BIGINT, PRIMARY KEY (auction, `day`) NOT ENFORCED) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q18 compare auction bidder dateTime
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR,
  PRIMARY KEY (bidder, auction) NOT ENFORCED) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q19 compare auction price rank_number
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR,
  rank_number BIGINT, PRIMARY KEY (auction, rank_number) NOT ENFORCED) WITH (${UPSERTS});
INSERT INTO sink ${QUERY};

-- == q20
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, bid_dateTime TIMESTAMP(3),
  bid_extra VARCHAR, itemName VARCHAR, description VARCHAR, initialBid BIGINT, reserve BIGINT, auction_dateTime TIMESTAMP(3),
  expires TIMESTAMP(3), seller BIGINT, category BIGINT, auction_extra VARCHAR) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q21
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, channel_id VARCHAR) WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == q22
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, dir1 VARCHAR, dir2 VARCHAR, dir3 VARCHAR)
WITH (${APPENDS});
INSERT INTO sink ${QUERY};

-- == parquet
CREATE TABLE sink (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR)
WITH (${FOLDER}, 'format' = 'parquet', 'parquet.compression' = 'snappy'
-- flink: , 'parquet.write.int64.timestamp' = 'true', 'parquet.utc-timezone' = 'true'
);
INSERT INTO sink SELECT * FROM bid;

-- == postgres
CREATE TABLE keyed (k STRING, id BIGINT, `user` STRING, kind STRING, amount INT, ts BIGINT)
WITH ('key.format' = 'raw', 'key.fields' = 'k', 'value.fields-include' = 'EXCEPT_KEY', ${SOURCE});
CREATE TABLE sink (k STRING PRIMARY KEY NOT ENFORCED, id BIGINT, who STRING, kind STRING, amount INT, ts BIGINT)
WITH ('connector' = 'jdbc', 'url' = '${DATABASE}', 'table-name' = 'sink', ${LOGIN}, 'sink.buffer-flush.max-rows' = '50000');
INSERT INTO sink
-- flink: /*+ OPTIONS('url' = '${DATABASE}?reWriteBatchedInserts=true') */
SELECT * FROM keyed;
