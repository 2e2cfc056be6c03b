"""A hospital of synthetic patients, an honest study, and a dishonest one."""
