# SPDX-License-Identifier: GPL-2.0
"""The patch series: their parts, and the ways into and out of a tree."""
