"""Another path to the table reader of `sepnb.check`. `sepnb.check_table` is the public way in."""

from sepnb.check._reader import Table as Table
from sepnb.check._reader import listing as listing
from sepnb.check._reader import name_rows as name_rows
from sepnb.check._reader import quote as quote
from sepnb.check._reader import read_table as read_table

__all__: list[str] = []
