# SPDX-License-Identifier: GPL-2.0
"""The demo and the figures in the docs."""
