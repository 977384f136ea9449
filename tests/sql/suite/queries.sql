-- Groups
SELECT k, COUNT(*), COUNT(x), SUM(x), AVG(x), MIN(u), MAX(ts), SUM(p), AVG(p), AVG(CAST(x AS DOUBLE)) FROM clicks GROUP BY k
SELECT k, COUNT(*), COUNT(x), SUM(x), AVG(x), MIN(u), MAX(x), MIN(x) FROM orders GROUP BY k
SELECT u, COUNT(DISTINCT k), SUM(DISTINCT x), COUNT(*) FILTER (WHERE x > 2), MAX(x) FILTER (WHERE k < 3), COUNT(DISTINCT x) FILTER (WHERE k > 2) FROM orders GROUP BY u HAVING COUNT(*) > 1
SELECT k, ROUND(STDDEV_POP(CAST(x AS DOUBLE)), 6), ROUND(STDDEV_SAMP(CAST(x AS DOUBLE)), 6), ROUND(VAR_POP(CAST(x AS DOUBLE)), 6), ROUND(VAR_SAMP(CAST(x AS DOUBLE)), 6), VARIANCE(x), STDDEV(x) FROM orders GROUP BY k
SELECT k, CHAR_LENGTH(LISTAGG(u)), CHAR_LENGTH(LISTAGG(DISTINCT u, '--')), ARRAY_SORT(ARRAY_AGG(x)), COLLECT(k), FIRST_VALUE(k), LAST_VALUE(k) FROM orders GROUP BY k
SELECT k, u, COUNT(*), GROUPING(k), GROUPING(k, u) FROM orders GROUP BY ROLLUP (k, u)
SELECT k, u, SUM(k), MAX(x) FROM clicks GROUP BY CUBE (k, u)
SELECT k, u, SUM(x) FROM clicks GROUP BY GROUPING SETS ((k), (u), ())
SELECT c, COUNT(*) AS n FROM (SELECT k, COUNT(*) AS c FROM orders GROUP BY k) GROUP BY c
SELECT MOD(x, 2) + 1 AS parity, UPPER(u), SUM(x) * 2 + COUNT(*) FROM clicks GROUP BY MOD(x, 2), u
SELECT COUNT(*), MAX(x) FROM orders
SELECT COUNT(*) FROM clicks WHERE x > 100
SELECT DISTINCT k, u FROM orders
SELECT k, x FROM clicks GROUP BY k
-- Windows
SELECT window_start, window_end, window_time, k, COUNT(*), SUM(x), COUNT(DISTINCT u) FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, window_time, k
SELECT window_start, window_end, MAX(x), COUNT(DISTINCT k) FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '15' SECOND) WHERE x > 0 GROUP BY window_start, window_end
SELECT window_start, window_end, u, SUM(p) FROM TABLE(CUMULATE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '30' SECOND)) GROUP BY u, window_start, window_end
SELECT window_start, window_end, k, COUNT(*) FROM TABLE(SESSION(TABLE clicks PARTITION BY k, DESCRIPTOR(ts), INTERVAL '4' SECOND)) GROUP BY k, window_start, window_end
SELECT window_start, window_end, COUNT(*) FROM TABLE(SESSION(TABLE clicks, DESCRIPTOR(ts), INTERVAL '2' SECOND)) GROUP BY window_start, window_end
SELECT * FROM TABLE(HOP(DATA => TABLE buys, TIMECOL => DESCRIPTOR(ts), SLIDE => INTERVAL '7' SECOND, SIZE => INTERVAL '10' SECOND))
SELECT window_start, COUNT(*) FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '3' SECOND)) GROUP BY window_start
SELECT window_start, window_end, MIN(TIMESTAMPDIFF(SECOND, window_start, CAST(ts AS TIMESTAMP(3)))) FROM TABLE(HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '20' SECOND)) GROUP BY window_start, window_end
SET 'table.local-time-zone' = 'America/New_York'; SELECT window_start, window_end, window_time, COUNT(*) FROM TABLE(TUMBLE(TABLE shows, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end, window_time
CREATE VIEW w AS SELECT window_time AS rt, k, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND)) GROUP BY window_start, window_end, window_time, k; SELECT window_start, MAX(n) FROM TABLE(TUMBLE(TABLE w, DESCRIPTOR(rt), INTERVAL '20' SECOND)) GROUP BY window_start, window_end
SELECT k, TUMBLE_START(ts, INTERVAL '20' SECOND), TUMBLE_END(ts, INTERVAL '20' SECOND), TUMBLE_ROWTIME(ts, INTERVAL '20' SECOND), COUNT(*) FROM clicks GROUP BY TUMBLE(ts, INTERVAL '20' SECOND), k
SELECT HOP_START(ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND), HOP_END(ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND), SUM(x) FROM clicks GROUP BY HOP(ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND)
SELECT u, SESSION_START(ts, INTERVAL '3' SECOND), SESSION_END(ts, INTERVAL '3' SECOND), COUNT(*) FROM clicks GROUP BY u, SESSION(ts, INTERVAL '3' SECOND)
-- OVER
SELECT id, SUM(x) OVER w, COUNT(*) OVER w, MAX(x) OVER w, COUNT(DISTINCT u) OVER w FROM clicks WINDOW w AS (PARTITION BY k ORDER BY ts)
SELECT id, SUM(x) OVER w, MIN(u) OVER w, AVG(p) OVER w FROM clicks WINDOW w AS (PARTITION BY k ORDER BY ts ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)
SELECT id, COUNT(x) OVER (ORDER BY ts RANGE BETWEEN INTERVAL '5' SECOND PRECEDING AND CURRENT ROW) FROM clicks
SELECT id, LAG(x) OVER w, LAG(id, 2, -1) OVER w, FIRST_VALUE(x) OVER w, LAST_VALUE(x) OVER w, LISTAGG(u) OVER w FROM clicks WINDOW w AS (PARTITION BY k ORDER BY ts)
SELECT id, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) FROM clicks
SELECT id, SUM(x) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM clicks
-- Top-N and deduplication
SELECT * FROM (SELECT id, k, x, ROW_NUMBER() OVER (PARTITION BY k ORDER BY x DESC, id) AS n FROM clicks) WHERE n <= 3
SELECT id, k FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY x, id DESC) AS n FROM orders) WHERE n < 3
SELECT * FROM (SELECT u, total, ROW_NUMBER() OVER (ORDER BY total DESC, u) AS n FROM (SELECT u, SUM(x) AS total FROM orders GROUP BY u)) WHERE n <= 2
SELECT id, k FROM clicks QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY u NULLS LAST, id) = 2
SELECT id, k, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) AS n FROM clicks) WHERE n = 1
SELECT id, k, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM clicks) WHERE n = 1
SELECT id, window_end, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY x DESC, id) AS n FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '20' SECOND))) WHERE n <= 2
SELECT id, x FROM orders ORDER BY x DESC, id LIMIT 4
SELECT id FROM clicks ORDER BY u, id LIMIT 3 OFFSET 2
SELECT id, ts FROM clicks ORDER BY ts
-- Joins
SELECT o.id, c.id, c.u FROM orders o JOIN customers c ON o.k = c.id
SELECT o.id, c.id FROM orders o LEFT JOIN customers c ON o.k = c.k AND o.x > c.x
SELECT o.id, c.id FROM orders o RIGHT JOIN customers c ON o.u = c.u AND c.x > 2 AND o.x < 5
SELECT o.id, c.id FROM orders o FULL JOIN customers c ON o.k = c.k AND o.u <> c.u
SELECT * FROM orders JOIN customers USING (k, u)
SELECT k, o.id, c.id FROM orders o FULL JOIN customers c USING (k)
SELECT a.id, b.id FROM customers a, customers b WHERE a.x < b.x
SELECT c.u, SUM(o.x), COUNT(*) FROM orders o JOIN customers c ON o.k = c.id GROUP BY c.u
SELECT c.id, b.id FROM clicks c, buys b WHERE c.k = b.k AND b.ts BETWEEN c.ts - INTERVAL '2' SECOND AND c.ts + INTERVAL '6' SECOND
SELECT c.id, b.id FROM clicks c FULL JOIN buys b ON c.k = b.k AND b.ts > c.ts AND b.ts < c.ts + INTERVAL '5' SECOND AND c.x <> b.x
CREATE VIEW j AS SELECT c.ts, b.x FROM clicks c JOIN buys b ON c.u = b.u AND b.ts BETWEEN c.ts AND c.ts + INTERVAL '9' SECOND; SELECT window_end, SUM(x) FROM TABLE(TUMBLE(TABLE j, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end
SELECT c.id, b.id FROM (SELECT * FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND))) c FULL JOIN (SELECT * FROM TABLE(TUMBLE(TABLE buys, DESCRIPTOR(ts), INTERVAL '10' SECOND))) b ON c.k = b.k AND c.window_start = b.window_start AND c.window_end = b.window_end
SELECT c.id FROM (SELECT * FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND))) c WHERE NOT EXISTS (SELECT * FROM (SELECT * FROM TABLE(TUMBLE(TABLE buys, DESCRIPTOR(ts), INTERVAL '10' SECOND))) b WHERE c.k = b.k AND c.window_start = b.window_start AND c.window_end = b.window_end)
CREATE VIEW rates AS SELECT k, x, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM buys WHERE k IS NOT NULL) WHERE n = 1; SELECT c.id, r.x FROM clicks c LEFT JOIN rates FOR SYSTEM_TIME AS OF c.ts AS r ON c.k = r.k
CREATE VIEW rates AS SELECT k, x, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM buys WHERE k IS NOT NULL) WHERE n = 1; SELECT c.id, r.x FROM clicks c JOIN rates FOR SYSTEM_TIME AS OF c.ts AS r ON c.k = r.k AND r.x > c.x
SELECT c.id, s.`value` FROM (SELECT *, PROCTIME() AS pt FROM clicks) c LEFT JOIN side_input FOR SYSTEM_TIME AS OF c.pt AS s ON CAST(c.id + 1090 AS BIGINT) = s.key
-- Subqueries, sets and the rest
SELECT id FROM orders WHERE k IN (SELECT k FROM customers WHERE x > 0)
SELECT id FROM orders WHERE k NOT IN (SELECT id FROM customers WHERE x > 3)
SELECT id FROM orders WHERE x NOT IN (SELECT x FROM clicks)
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM customers c WHERE c.k = o.k AND c.x < o.x)
SELECT id FROM orders o WHERE NOT EXISTS (SELECT * FROM customers c WHERE c.u = o.u) AND x > 0
SELECT id FROM orders WHERE x > (SELECT AVG(x) FROM customers)
SELECT id, (SELECT MAX(x) FROM orders o WHERE o.k = c.id), (SELECT COUNT(*) FROM orders o WHERE o.k = c.id) FROM customers c
SELECT k, u FROM orders UNION ALL SELECT id, 'c' FROM customers
SELECT k FROM orders UNION SELECT p FROM clicks WHERE id < 3
SELECT k, u FROM orders INTERSECT SELECT k, u FROM clicks
SELECT k, u FROM orders EXCEPT SELECT k, u FROM customers
SELECT k FROM orders EXCEPT ALL SELECT k FROM customers
SELECT k FROM orders INTERSECT ALL SELECT k FROM buys
CREATE VIEW e AS SELECT k, ts FROM clicks UNION ALL SELECT k, ts FROM buys; SELECT window_end, COUNT(k) FROM TABLE(TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end
SELECT id, e FROM v CROSS JOIN UNNEST(a) AS t (e) WHERE e IS NOT NULL
SELECT id, mk, mv FROM v, UNNEST(m) AS t (mk, mv)
SELECT id, t.p, t.q FROM v CROSS JOIN UNNEST(ARRAY[ROW(id, 'a'), ROW(id + 1, 'b')]) AS t (p, q)
SELECT id, w FROM v LEFT JOIN UNNEST(SPLIT(s, ', ')) AS t (w) ON TRUE
WITH big AS (SELECT * FROM orders WHERE x > 2), n (k, c) AS (SELECT k, COUNT(*) FROM big GROUP BY k) SELECT big.id, n.c FROM big JOIN n ON big.k = n.k
SELECT * FROM (VALUES (1, 'a', 1.5), (2, 'bcd', 10)) AS t (i, s, d) WHERE i > 0
SELECT 1 + 1, 'it''s'
SELECT c.id, t.name FROM clicks c JOIN (VALUES (1, 'one'), (2, 'two')) AS t (k, name) ON c.k = t.k
-- Several of those together
SELECT window_start, k, COUNT(*), MAX(x) FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '20' SECOND)) GROUP BY window_start, window_end, ROLLUP (k)
SELECT k, window_end, c FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY c DESC, k) AS n FROM (SELECT window_start, window_end, k, COUNT(*) AS c FROM TABLE(HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '20' SECOND)) GROUP BY window_start, window_end, k)) WHERE n <= 2
SELECT id, window_end FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end, k ORDER BY ts DESC) AS n FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '20' SECOND))) WHERE n = 1
SELECT * FROM TABLE(SESSION(TABLE buys PARTITION BY u, DESCRIPTOR(ts), INTERVAL '5' SECOND))
SELECT a.id, b.id FROM clicks a LEFT JOIN clicks b ON a.u = b.u AND b.ts BETWEEN a.ts + INTERVAL '1' SECOND AND a.ts + INTERVAL '4' SECOND
SELECT c.id, b.id, d.id FROM clicks c JOIN buys b ON c.k = b.k AND b.ts BETWEEN c.ts - INTERVAL '6' SECOND AND c.ts JOIN clicks d ON d.u = b.u AND d.ts BETWEEN b.ts AND b.ts + INTERVAL '7' SECOND
SELECT o.id, c.id FROM orders o LEFT JOIN customers c ON o.k = c.id WHERE c.id IS NULL OR c.x > 4
SELECT o.id, c.id FROM orders o JOIN customers c ON o.u IS NOT DISTINCT FROM c.u AND CAST(o.k AS BIGINT) = CAST(c.k AS DECIMAL(5, 1))
SELECT k, SUM(x) FROM orders GROUP BY k HAVING SUM(x) > (SELECT MIN(x) FROM customers)
SELECT id FROM orders WHERE (k, u) IN (SELECT k, u FROM clicks WHERE x > 3)
SELECT id FROM orders o WHERE x IN (SELECT MAX(x) FROM clicks c WHERE c.k = o.k GROUP BY c.u)
SELECT id, (SELECT c.u FROM customers c WHERE c.id = o.k) FROM orders o
SELECT id, SUM(x) OVER (PARTITION BY u ORDER BY ts RANGE BETWEEN INTERVAL '8' SECOND PRECEDING AND CURRENT ROW) - x FROM clicks WHERE k > 1
CREATE VIEW f AS SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k, u ORDER BY ts) AS n FROM clicks) WHERE n = 1; SELECT window_end, COUNT(*) FROM TABLE(TUMBLE(TABLE f, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end
SELECT id, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY u ORDER BY id DESC) AS n FROM orders) WHERE n BETWEEN 2 AND 3
SELECT k, SUM(CAST(x AS TINYINT)), AVG(CAST(x AS DECIMAL(5, 1))), MAX(CAST(x AS DECIMAL(5, 1))), MIN(CAST(x AS DOUBLE)), SUM(CAST(x AS FLOAT)), MAX(x > 2) FROM orders GROUP BY k
SELECT r.x, a, COUNT(*) FROM v GROUP BY r.x, a
SELECT id, -2 * -3 - 1, 7 / 2 * 2, 2 + 3 % 2, NOT i > 0 AND b, s || 'x' = 'x', 1.50 * 2, -0.5, 10 / 4.0, ROUND(2.5), ROUND(-2.5), CAST(' 5 ' AS INT), CAST(2.567 AS DECIMAL(3, 2)), CAST(1e-4 AS STRING), CAST(123456789e0 AS STRING) FROM v
