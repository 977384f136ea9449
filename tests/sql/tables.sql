CREATE TABLE v (id INT, b BOOLEAN, ti TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, n DECIMAL(10, 2), s STRING, t STRING,
  dt DATE, tm TIME, ts TIMESTAMP(3), lz TIMESTAMP_LTZ(3), a ARRAY<INT>, m MAP<STRING, INT>, r ROW<x INT, y STRING>, j STRING)
  WITH ('connector' = 'filesystem', 'path' = 'data/v.json', 'format' = 'json');
CREATE TABLE clicks (id INT, k INT, u STRING, x INT, p DECIMAL(8, 2), ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  WITH ('connector' = 'filesystem', 'path' = 'data/clicks.csv', 'format' = 'csv', 'csv.null-literal' = '');
CREATE TABLE shows (id INT, k INT, u STRING, x INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  WITH ('connector' = 'filesystem', 'path' = 'data/shows.json', 'format' = 'json');
CREATE TABLE buys (id INT, k INT, u STRING, x INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  WITH ('connector' = 'filesystem', 'path' = 'data/buys.json', 'format' = 'json');
CREATE TABLE orders (id INT, k INT, u STRING, x INT)
  WITH ('connector' = 'filesystem', 'path' = 'data/orders.json', 'format' = 'debezium-json');
CREATE TABLE customers (id INT, k INT, u STRING, x INT)
  WITH ('connector' = 'filesystem', 'path' = 'data/customers.json', 'format' = 'debezium-json');
