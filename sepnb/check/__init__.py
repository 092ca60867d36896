"""Certified verdicts for every pair of classes in a reader's own table."""

from sepnb.check._check import check_table
from sepnb.check._pair import PairCheck
from sepnb.check._result import TableCheck

__all__ = ["PairCheck", "TableCheck", "check_table"]
