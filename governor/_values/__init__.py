"""Plain values that every other layer shares. They import nothing of ours."""
