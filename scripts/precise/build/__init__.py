# SPDX-License-Identifier: GPL-2.0
"""Builds of kernels, QEMU, perf and the guest's programs."""
