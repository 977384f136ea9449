-- Counts made-up clicks by page, every two seconds.
CREATE TABLE clicks (
  page INT,
  ts TIMESTAMP_LTZ(3),
  WATERMARK FOR ts AS ts
) WITH ('connector' = 'datagen', 'rows-per-second' = '100', 'fields.page.min' = '1', 'fields.page.max' = '3');

SELECT window_end, page, COUNT(*)
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '2' SECOND))
GROUP BY window_start, window_end, page;
