//! Makes seeded random queries over tables that all have the columns `id`, `k`, `u` and `x`.

/// A generator of our own, because recorded answers must outlive any crate's choice of algorithm.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    fn number(&mut self, of: &str, depth: u32) -> String {
        if depth == 0 {
            return format!("{of}{}", self.pick(&["k", "x", "x", "id"]));
        }
        let a = self.number(of, depth - 1);
        match self.below(6) {
            0 => format!("({a} {} {})", self.pick(&["+", "-", "*"]), self.number(of, 0)),
            1 => format!("COALESCE({a}, {})", self.below(4)),
            2 => format!("MOD({a}, {})", 2 + self.below(3)),
            3 => format!("CASE WHEN {} THEN {a} ELSE {} END", self.test(of), self.number(of, 0)),
            _ => a,
        }
    }

    fn test(&mut self, of: &str) -> String {
        match self.below(6) {
            0 => format!("{} IS NOT NULL", self.number(of, 0)),
            1 => format!("({of}u <> '{}' OR {})", self.pick(&["ann", "bob"]), self.test(of)),
            2 => format!("{of}k NOT IN (1, {})", 2 + self.below(4)),
            _ => format!("{} {} {}", self.number(of, 0), self.pick(&[">", ">=", "<>"]), self.below(4)),
        }
    }

    fn aggregate(&mut self) -> String {
        let function = self.pick(&["SUM(", "MIN(", "MAX(", "AVG(", "COUNT(", "COUNT(DISTINCT ", "SUM(DISTINCT "]);
        let argument = self.number("", 1);
        let filter = if self.below(4) == 0 { format!(" FILTER (WHERE {})", self.test("")) } else { String::new() };
        format!("CAST({function}{argument}){filter} AS INT)")
    }

    fn table(&mut self, depth: u32) -> String {
        match depth {
            0 => self.pick(&["orders", "orders", "customers", "clicks", "buys"]).into(),
            _ => format!("({})", self.query(depth)),
        }
    }

    pub fn query(&mut self, depth: u32) -> String {
        const ALL: &str = "SELECT id, k, u, x FROM";
        let a = self.table(depth - 1);
        match self.below(9) {
            0 => format!(
                "SELECT id, {} AS k, u, {} AS x FROM {a} WHERE {}",
                self.number("", 1),
                self.number("", 2),
                self.test("")
            ),
            1 => format!(
                "SELECT {} AS id, k, MAX(u) AS u, {} AS x FROM {a} GROUP BY k",
                self.aggregate(),
                self.aggregate()
            ),
            2 => format!("SELECT {} AS id, k, u, {} AS x FROM {a} GROUP BY k, u", self.aggregate(), self.aggregate()),
            3 | 4 => {
                let kind = self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]);
                let on = self.pick(&["a.k = b.k", "a.k = b.id", "a.x = b.k", "a.u = b.u AND a.k = b.k"]);
                let more = self.pick(&["", "", " AND a.x < b.x", " AND b.x > 1", " AND a.id > 2"]);
                format!(
                    "SELECT a.id, b.k, COALESCE(a.u, b.u) AS u, a.x + b.id AS x FROM {a} a {kind} JOIN {} b ON {on}{more}",
                    self.table(0)
                )
            }
            5 => {
                let operation = self.pick(&["UNION ALL", "UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT"]);
                let some = "SELECT 1 AS id, k, u, MOD(x, 2) AS x FROM";
                format!("{some} {a} {operation} {some} {}", self.table(0))
            }
            6 => {
                let order = format!("x {}, id, k, u", self.pick(&["ASC", "DESC"]));
                let number = format!("ROW_NUMBER() OVER (PARTITION BY {} ORDER BY {order})", self.pick(&["k", "u"]));
                format!("{ALL} (SELECT id, k, u, x, {number} AS n FROM {a}) WHERE n <= {}", 1 + self.below(3))
            }
            7 => {
                let not = self.pick(&["", "NOT "]);
                format!(
                    "{ALL} {a} a WHERE {not}EXISTS (SELECT 1 FROM {} b WHERE a.k = b.k AND b.x > a.x)",
                    self.table(0)
                )
            }
            _ => {
                let size = 5 * (1 + self.below(3));
                let windows = format!(
                    "HOP(TABLE {}, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '{size}' SECOND)",
                    self.pick(&["clicks", "buys"])
                );
                let columns =
                    format!("CAST(SECOND(window_end) AS INT) AS id, k, MIN(u) AS u, {} AS x", self.aggregate());
                format!("SELECT {columns} FROM TABLE({windows}) GROUP BY k, window_start, window_end")
            }
        }
    }
}

/// One query for each seed.
pub fn queries(seeds: std::ops::Range<u64>) -> Vec<String> {
    seeds.map(|seed| Dice(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)).query(2 + (seed % 2) as u32)).collect()
}
