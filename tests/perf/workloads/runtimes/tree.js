// SPDX-License-Identifier: GPL-2.0
function leaf(x) {
  for (let i = 0; i < 20; i++)
    x = (x * 31 + (x >> 3)) & 0xffff;
  return x;
}

function left_inner(x) { return leaf(x) + 1; }
function left_outer(x) { return left_inner(x) + 2; }
function right_outer(x) { return leaf(x) + 3; }

function trunk(x) {
  for (let i = 0; i < 1000; i++)
    x = right_outer(left_outer(x));
  return x;
}

let x = 1;
while (process.cpuUsage().user < 2e6)
  x = trunk(x);
