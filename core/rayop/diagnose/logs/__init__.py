"""`rayop logs`: where an attempt's log is, and how its pieces make one."""
