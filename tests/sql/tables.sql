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
CREATE TABLE side_input (key BIGINT, `value` VARCHAR)
  WITH ('connector.type' = 'filesystem', 'connector.path' = 'data/side_input.csv', 'format.type' = 'csv');
CREATE TABLE events (event_type INT,
  person ROW<id BIGINT, name VARCHAR, emailAddress VARCHAR, creditCard VARCHAR, city VARCHAR, state VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR>,
  auction ROW<id BIGINT, itemName VARCHAR, description VARCHAR, initialBid BIGINT, reserve BIGINT, `dateTime` TIMESTAMP(3),
    expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra VARCHAR>,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, `dateTime` TIMESTAMP(3), extra VARCHAR>,
  `dateTime` AS CASE WHEN event_type = 0 THEN person.`dateTime` WHEN event_type = 1 THEN auction.`dateTime` ELSE bid.`dateTime` END,
  WATERMARK FOR `dateTime` AS `dateTime` - INTERVAL '4' SECOND)
  WITH ('connector' = 'filesystem', 'path' = 'data/events.json', 'format' = 'json');
CREATE VIEW person AS SELECT person.id, person.name, person.emailAddress, person.creditCard, person.city, person.state, `dateTime`, person.extra FROM events WHERE event_type = 0;
CREATE VIEW auction AS SELECT auction.id, auction.itemName, auction.description, auction.initialBid, auction.reserve, `dateTime`, auction.expires, auction.seller, auction.category, auction.extra FROM events WHERE event_type = 1;
CREATE VIEW bid AS SELECT bid.auction, bid.bidder, bid.price, bid.channel, bid.url, `dateTime`, bid.extra FROM events WHERE event_type = 2;
