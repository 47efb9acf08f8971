"""Lists of columns: each row's best unobserved ones, and those most like a given one."""
