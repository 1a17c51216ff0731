# SPDX-License-Identifier: GPL-2.0
"""Booting a guest with an emulated PMU, and reading its samples and the model's truth."""
