# SPDX-License-Identifier: BSD-3-Clause
"""The parts of buildtools/compare. A new comparison is a line in rows.py."""
