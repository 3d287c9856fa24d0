"""A marker that is a mean function plus a scaled error, with one distribution for each class."""
