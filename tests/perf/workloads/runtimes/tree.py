# SPDX-License-Identifier: GPL-2.0
import time


def leaf(x):
    for _ in range(5):
        x = (x * 31 + (x >> 3)) & 0xffff
    return x


def left_inner(x):
    return leaf(x) + 1


def left_outer(x):
    return left_inner(x) + 2


def right_outer(x):
    return leaf(x) + 3


def trunk(x):
    for _ in range(1000):
        x = right_outer(left_outer(x))
    return x


while time.process_time() < 1.5:
    trunk(1)
