# SPDX-License-Identifier: GPL-2.0
"""The machine that we run on: its packages, the cache, and downloads."""
