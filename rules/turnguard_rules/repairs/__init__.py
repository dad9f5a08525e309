"""Makes requests that pass the rules, by repairing a broken request or building the next one."""
