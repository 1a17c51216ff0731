<?php
// SPDX-License-Identifier: GPL-2.0
if (!opcache_get_status()["jit"]["on"])
    exit(1);

function fib($n) { return $n < 2 ? $n : fib($n - 1) + fib($n - 2); }

function sorts() {
    $words = [];
    for ($i = 0; $i < 5000; $i++)
        $words[] = (string)($i * 7919 % 10007);
    sort($words);
    return strlen(md5(implode(",", $words)));
}

function mixes($x) {
    for ($i = 0; $i < 500000; $i++)
        $x = ($x * 31 + ($x >> 3) + $i) & 0xffff;
    return $x;
}

while (getrusage()["ru_utime.tv_sec"] < 2)
    fib(26) + sorts() + mixes(1);
