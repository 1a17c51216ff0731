# SPDX-License-Identifier: GPL-2.0
"""Workloads, and the judges of their call chains. The tests and the benchmarks share them."""
