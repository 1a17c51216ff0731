-- SPDX-License-Identifier: GPL-2.0
SELECT a % 100, sum(a::bigint * b + c), avg(b * 1.5::float8), max(c - a), count(*) FILTER (WHERE b > c) FROM many WHERE (a + b) % 7 <> 3 AND (b * 3 + c) % 11 <> 5 AND t LIKE '%1%' GROUP BY 1;
